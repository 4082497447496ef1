// The playground's session and its files.
import { Refusal, get, request } from "./api.js";
import { attempt, badge, button, el, facts, field, fill, select, toast } from "./dom.js";
import { size } from "./format.js";
import { limitsText } from "./limits.js";
import { previewForm, reachFacts, reachesOut } from "./network.js";

const HOME = "/home/user";

export class Workspace {
  /** @type {Session | null} */
  #session = null;
  /** @type {Promise<Session> | null} */
  #opening = null;
  /** @type {Policy[]} */
  #policies = [];
  #folder = "";
  #policy = select("policy", []);
  #state = el("div", "stack");
  #files = el("ul", { class: "files", "aria-label": "Files" });

  /** @param {{ save(): void, uploaded(path: string): void }} notebook */
  constructor(notebook) {
    this.notebook = notebook;
    const picker = el("input", { type: "file", multiple: true, class: "unseen" });
    picker.onchange = () => attempt(() => this.#upload([...(picker.files ?? [])])).then(() => (picker.value = ""));
    const drop = el("label", "drop", picker, el("strong", {}, "Upload files"), el("span", "muted small", "or drop them here"));
    drop.ondragover = (event) => event.preventDefault();
    drop.ondrop = (event) => {
      event.preventDefault();
      attempt(() => this.#upload([...(event.dataTransfer?.files ?? [])]));
    };
    this.#policy.onchange = () => this.#drawState();
    this.element = el(
      "aside",
      "stack",
      el("div", "card stack", field("Policy", this.#policy), this.#state),
      el("div", "card stack", drop, this.#files),
    );
  }

  get sessionId() {
    return this.#session?.id;
  }

  /** @param {string} [sessionId] of an earlier load of the page */
  async restore(sessionId) {
    const { policies, default: chosen } = await get("policies");
    const earlier = sessionId && (await get(`sessions/${sessionId}`).catch(() => null));
    this.#policies = policies;
    fill(this.#policy, ...this.#policies.map(({ name }) => el("option", { selected: name === chosen }, name)));
    this.#adopt(this.#session ?? (earlier && !earlier.ended ? earlier : null));
    await this.refresh();
  }

  /** The session's path in the API. The first use leases a sandbox. */
  async path() {
    if (!this.#session) {
      const wish = { policy: this.#policy.value || undefined, labels: { client: "console" } };
      this.#opening ??= request("POST", "sessions", wish).then((reply) => reply.json());
      this.#adopt(await this.#opening.finally(() => (this.#opening = null)));
    }
    return `sessions/${this.sessionId}`;
  }

  /** @param {"interrupt" | "restart"} action */
  async tell(action) {
    await request("POST", `sessions/${this.sessionId}/${action}`);
  }

  async end() {
    if (this.#session) await request("DELETE", `sessions/${this.sessionId}`);
    this.#adopt(null);
  }

  /** Lists the files again, and notices if the session has ended. */
  async refresh() {
    if (!this.#session) return;
    try {
      this.#drawFiles((await get(await this.#filePath(this.#folder))).entries);
    } catch (error) {
      if (error instanceof Refusal && error.status === 404 && this.#folder) await this.#open("");
      else if (error instanceof Refusal && [404, 410].includes(error.status)) this.#adopt(null);
      else throw error;
    }
  }

  /** @param {Session | null} session */
  #adopt(session) {
    this.#session = session;
    this.#policy.disabled = session !== null;
    if (session) this.#policy.value = session.policy;
    this.#folder = "";
    fill(this.#files);
    this.#drawState();
    this.notebook.save();
  }

  #drawState() {
    const { limits, network } = this.#session ?? this.#policies.find(({ name }) => name === this.#policy.value) ?? {};
    const restart = () => this.tell("restart").then(() => toast("Variables are cleared; the files are kept."));
    fill(
      this.#state,
      limits && el("p", "muted small", `${limitsText(limits)}.${reachesOut(network) ? "" : " No network."}`),
      reachesOut(network) && el("div", "small", facts(reachFacts(network))),
      this.#session && el("div", "row", badge("running"), el("code", "muted", this.#session.id.slice(0, 12))),
      this.#session && el("div", "row", button("Restart", restart), button("End session", () => this.end(), { class: "danger" })),
      this.#session && previewForm(this.#session),
    );
  }

  /** @param {string} relative to the home folder */
  async #filePath(relative) {
    return [await this.path(), "files", ...relative.split("/").filter(Boolean).map(encodeURIComponent)].join("/");
  }

  /** @param {string} folder */
  #open(folder) {
    this.#folder = folder;
    return this.refresh();
  }

  /** @param {FileEntry[]} entries */
  #drawFiles(entries) {
    const up = () => this.#open(this.#folder.split("/").slice(0, -1).join("/"));
    const rows = entries
      .filter(({ name }) => !name.startsWith("."))
      .map(({ name, type, size: bytes }) => {
        const path = `${this.#folder}/${name}`;
        if (type === "folder") return el("li", {}, button(`${name}/`, () => this.#open(path), { class: "link" }));
        return el("li", {}, button(name, () => this.#download(path, name), { class: "link", title: "Download" }), el("span", "muted small", size(bytes)));
      });
    const place = el("li", {}, el("code", "muted", HOME + this.#folder), this.#folder !== "" && button("Up", up, { class: "link" }));
    fill(this.#files, place, ...rows);
  }

  /** @param {File[]} files */
  async #upload(files) {
    await this.refresh();
    for (const file of files) {
      toast(`Uploading ${file.name}…`);
      await request("PUT", await this.#filePath(`data/${file.name}`), file);
      toast(`Uploaded data/${file.name}`);
      this.notebook.uploaded(`data/${file.name}`);
      await this.#open("/data");
    }
  }

  /** @param {string} path @param {string} name */
  async #download(path, name) {
    const bytes = await (await request("GET", await this.#filePath(path))).blob();
    // A blob has the console's origin, so it must never have a type that a browser would run.
    const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
    el("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
}
