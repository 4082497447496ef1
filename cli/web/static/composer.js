// Where a question is written, and files are added to it.
import { drop } from "./api.js";
import { attempt, button, el, fill, messageOf } from "./dom.js";

/**
 * Ask and Stop take each other's place, so the second half of a double click is not meant for either.
 * @param {string} label @param {string} style @param {() => unknown} action
 */
const turnButton = (label, style, action) =>
  el("button", { type: "button", class: style, onclick: (/** @type {MouseEvent} */ event) => event.detail < 2 && attempt(action) }, label);

export class Composer {
  /** @type {string[]} */
  #attached = [];
  #uploads = 0;
  #isBusy = false;
  #chips = el("div", "row chips");

  /** @param {{ thread(): string | null, ask(question: string): Promise<void>, stop(): unknown }} chat */
  constructor(chat) {
    this.chat = chat;
    this.input = el("textarea", { "aria-label": "Question", placeholder: "Ask about your data, or drop files here", rows: 1, autofocus: true });
    this.input.addEventListener("input", () => this.#update());
    this.input.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      this.sendButton.click();
    });
    const picker = el("input", { type: "file", multiple: true, hidden: true });
    picker.addEventListener("change", () => {
      this.add([...(picker.files ?? [])]);
      picker.value = "";
    });
    this.sendButton = turnButton("Ask", "primary push", () => this.#send());
    this.stopButton = turnButton("Stop", "danger push", () => chat.stop());
    this.element = el("div", "card composer", this.#chips, this.input,
      el("div", "row", button("Add files", () => picker.click(), { class: "quiet" }), picker, this.sendButton, this.stopButton));
    this.#update();
  }

  /** @param {boolean} isBusy */
  set busy(isBusy) {
    this.#isBusy = isBusy;
    this.#update();
  }

  /** @param {string} question one that was not taken */
  restore(question) {
    this.input.value = [question, this.input.value].filter(Boolean).join("\n\n");
    this.#update();
  }

  #update() {
    this.sendButton.hidden = this.#isBusy;
    this.stopButton.hidden = !this.#isBusy;
    this.sendButton.disabled = this.#isBusy || this.#uploads > 0 || !(this.input.value.trim() || this.#attached.length);
    this.input.style.height = "auto";
    if (this.input.scrollHeight) this.input.style.height = `${this.input.scrollHeight}px`;
  }

  /** @param {File[]} files */
  add(files) {
    for (const file of files) this.#upload(file);
    this.input.focus();
  }

  /** @param {File} file */
  async #upload(file) {
    const chip = this.#chips.appendChild(el("span", "badge", `${file.name}…`));
    this.#uploads++;
    this.#update();
    try {
      const name = await drop(file, this.chat.thread(), (share) => fill(chip, `${file.name} ${Math.round(100 * share)}%`));
      this.#attached.push(name);
      chip.replaceWith(el("span", "badge good", name));
    } catch (error) {
      chip.replaceWith(el("span", { class: "problem small", role: "alert" }, `${file.name} was not added. ${messageOf(error)}`));
    } finally {
      this.#uploads--;
      this.#update();
    }
  }

  async #send() {
    const files = this.#attached.length > 0 && `Attached: ${this.#attached.join(", ")}`;
    const question = [this.input.value.trim() || "What is in this data?", files].filter(Boolean).join("\n\n");
    this.input.value = "";
    this.#attached = [];
    fill(this.#chips);
    await this.chat.ask(question);
  }
}
