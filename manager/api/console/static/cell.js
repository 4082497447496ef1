// One cell of the playground: its editor, and its output as it arrives.
import { badge, button, el, fill, problem } from "./dom.js";
import { duration } from "./format.js";
import { resultElement } from "./results.js";

/** @param {string} text */
const withoutColours = (text) => text.replace(/\x1b\[[0-9;]*[A-Za-z]/g, "");

const FATES = { kept: "", rolled_back: "variables were rolled back", lost: "variables were lost" };

export class Cell {
  /**
   * @param {string} code
   * @param {{ run(cell: Cell, advance: boolean): unknown, stop(): unknown, remove(cell: Cell): void, save(): void, plotly(): Promise<string> }} notebook
   */
  constructor(code, notebook) {
    this.editor = el("textarea", { "aria-label": "Code", spellcheck: "false", autocapitalize: "off", wrap: "off", placeholder: "Python. Shift+Enter runs it." });
    this.editor.addEventListener("input", () => {
      this.#fit();
      notebook.save();
    });
    this.editor.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || !(event.shiftKey || event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      notebook.run(this, event.shiftKey);
    });
    this.runButton = button("Run", () => notebook.run(this, false), { class: "primary" });
    this.stopButton = button("Stop", () => notebook.stop(), { class: "danger", hidden: true });
    this.removeButton = button("Remove", () => notebook.remove(this), { class: "quiet push" });
    this.status = el("span", { class: "row muted small", role: "status" });
    this.output = el("div", "output");
    const controls = el("div", "row controls", this.runButton, this.stopButton, this.status, this.removeButton);
    this.element = el("section", "card cell", this.editor, controls, this.output);
    this.code = code;
    this.plotly = notebook.plotly;
  }

  get code() {
    return this.editor.value;
  }

  set code(code) {
    this.editor.value = code;
    this.#fit();
  }

  get busy() {
    return this.removeButton.disabled;
  }

  #fit() {
    this.editor.rows = Math.min(Math.max(this.code.split("\n").length, 2), 30);
  }

  /** @param {"waiting" | "running" | "done"} phase */
  #enter(phase) {
    this.runButton.disabled = this.removeButton.disabled = phase !== "done";
    this.runButton.hidden = phase === "running";
    this.stopButton.hidden = phase !== "running";
    fill(this.status, phase === "waiting" && "Waiting…", phase === "running" && "Running…");
  }

  wait() {
    this.#enter("waiting");
    fill(this.output);
  }

  /** @param {AsyncIterable<[string, any]>} events */
  async follow(events) {
    try {
      for await (const [name, data] of events) {
        if (name === "started") this.#enter("running");
        if (name === "stdout" || name === "stderr") this.#print(name, data.text);
        if (name === "result") this.output.append(resultElement(data, this.plotly));
        if (name === "error") throw new Error(data.error.message);
        if (name === "execution") return this.#finish(data);
      }
      throw new Error("The connection was lost. The cell may still be running.");
    } catch (error) {
      this.#enter("done");
      this.output.append(problem(error));
    }
  }

  /** @param {string} stream @param {string} text */
  #print(stream, text) {
    const last = this.output.lastElementChild;
    const block = last?.className === stream ? last : this.output.appendChild(el("pre", stream));
    block.append(withoutColours(text));
  }

  /** @param {Execution} execution */
  #finish({ status, error, duration_ms, peak_memory_mb, truncated, variables }) {
    const notes = [duration(duration_ms), `${peak_memory_mb} MiB`, truncated && "output was cut", FATES[variables]];
    this.#enter("done");
    fill(this.status, badge(status), notes.filter(Boolean).join(" · "));
    if (error) this.#print("stderr", error.traceback || `${error.name}: ${error.value}`);
  }
}
