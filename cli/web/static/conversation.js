// One open thread: what it has saved, and what its worker is doing now.
import { json } from "./api.js";
import { el, fill, problem } from "./dom.js";
import { ExchangeView } from "./exchange.js";

const POLL_MS = 100;

const welcome = () =>
  el("div", "welcome", el("h1", {}, "What would you like to know?"),
    el("p", "muted", "Drop in spreadsheets, CSV files, databases or PDFs, or ask about those in your data folder. The code runs in a sandbox, and every step is there to check."));

export class Conversation {
  /** @type {ExchangeView[]} */
  #views = [];
  /** @type {Thread | null} */
  saved = null;
  /** @type {object | null} marks the latest #follow, since a question may overtake a refresh */
  #follower = null;
  /** @type {Promise<unknown>} the sending of its latest question */
  #sending = Promise.resolve();
  #trouble = el("div");
  #list = el("div", "exchanges", welcome());
  element = el("div", "transcript", this.#list, this.#trouble);

  /** @param {string | null} name null until its first question @param {(conversation: Conversation, isBusy: boolean) => void} changed */
  constructor(name, changed) {
    this.name = name;
    this.changed = changed;
  }

  async #load() {
    const thread = this.name ?? "";
    const from = this.#views.at(-1)?.first;
    this.saved = await json("thread", { thread, from }).catch((error) => {
      if (error.status !== 404) throw error;
      return null;
    });
    if (from !== undefined && !this.saved?.exchanges.length) {
      this.#views = [];
      fill(this.#list, welcome());
      this.changed(this, false);
      throw new Error("This thread has been deleted. A question now starts a new one.");
    }
    for (const exchange of this.saved?.exchanges ?? []) {
      const known = this.#views.find(({ first }) => first === exchange.first);
      if (known) {
        known.show(exchange);
        continue;
      }
      if (!this.#views.length) fill(this.#list);
      this.#views.push(new ExchangeView(thread, exchange));
      this.#list.append(this.#views[this.#views.length - 1].element);
      this.element.lastElementChild?.scrollIntoView();
    }
  }

  /** Catches up with what another tab or a terminal did, and shows any work that is under way. */
  async refresh() {
    if (!this.#follower) await this.#follow();
  }

  /**
   * Shows it until nothing is at work in it, or it has left the page with its question saved.
   * @param {number} [earlier] how many questions it had before the one that this page asked
   */
  async #follow(earlier = -1) {
    const isSaved = () => this.#views.length > earlier;
    /** @type {Progress} */
    let progress = { is_busy: Boolean(this.name) };
    let steps, shown;
    const follower = (this.#follower = {});
    try {
      while (progress.is_busy && (this.element.isConnected || !isSaved())) {
        progress = await json("progress", { thread: this.name });
        const isNew = !progress.is_busy || progress.steps !== steps;
        if (isNew) await this.#load();
        if (this.#follower !== follower) break;
        if (isNew) {
          this.changed(this, progress.is_busy);
          shown = "";
        }
        steps = progress.steps;
        if (shown !== JSON.stringify(progress)) this.#showProgress(progress);
        shown = JSON.stringify(progress);
        if (progress.is_busy) await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      }
    } catch (error) {
      if (progress.first !== undefined) this.#showProgress({ ...progress, is_busy: false });
      this.changed(this, false);
      throw error;
    } finally {
      if (this.#follower === follower) this.#follower = null;
    }
    return progress;
  }

  /** @param {Progress} progress */
  #showProgress(progress) {
    const { is_busy, status, notices = [], error, first = Infinity } = progress;
    const view = this.#views.find((each) => each.first >= first);
    view?.showProgress(progress);
    const waiting = is_busy && el("p", { class: "muted status", role: "status" }, `${notices.at(-1) ?? status}…`);
    fill(this.#trouble, !view && (error ? problem(error) : waiting));
  }

  /** @param {string} question @returns how many questions came before it */
  async #send(question) {
    if (this.name) await this.#load(); // another tab may have gone on with it
    const earlier = this.#views.length;
    this.name = (await json("ask", { thread: this.name }, question)).thread;
    return earlier;
  }

  /** @param {string} question @returns whether the thread took it */
  async ask(question) {
    const sending = this.#send(question);
    this.#sending = sending.catch(() => null);
    const earlier = await sending;
    this.changed(this, true);
    const ending = await this.#follow(earlier).catch((error) => void fill(this.#trouble, problem(error)));
    const isTaken = this.#views.length > earlier;
    if (!isTaken && !this.element.isConnected && ending?.error) throw new Error(ending.error);
    return isTaken;
  }

  async stop() {
    await this.#sending; // a new thread has no name until then
    await json("stop", { thread: this.name }, "");
  }
}
