// A small notebook on one session. It lasts across views, and its code and session across reloads.
import { events, request } from "./api.js";
import { Cell } from "./cell.js";
import { attempt, button, el, heading } from "./dom.js";
import { Workspace } from "./workspace.js";

const SAVED = "paddock.playground.v1";

const EXAMPLE = `import numpy as np, pandas as pd

steps = np.random.default_rng(7).normal(size=(365, 3))
walks = pd.DataFrame(steps.cumsum(axis=0), columns=["north", "east", "west"])
walks.plot(figsize=(9, 3), title="Three random walks")
walks.describe().round(2)`;

/** @type {Record<string, string | undefined>} */
const READERS = { csv: "read_csv", tsv: "read_table", xlsx: "read_excel", json: "read_json", parquet: "read_parquet" };

class Notebook {
  /** @type {Cell[]} */
  cells = [];
  #list = el("div", "stack");
  /** Cells run one at a time, in the order that they were asked for. */
  #queue = Promise.resolve();
  /** @type {string | undefined} */
  #plotly;
  /** It is kept, for figures that outlast their session. */
  plotly = async () => (this.#plotly ??= await (await request("GET", `sessions/${this.workspace.sessionId}/plotly.js`)).text());

  /** @param {string} tenant */
  constructor(tenant) {
    const stored = JSON.parse(sessionStorage.getItem(SAVED) ?? "null");
    const saved = stored?.tenant === tenant ? stored : { cells: [EXAMPLE] };
    this.tenant = tenant;
    this.workspace = new Workspace(this);
    for (const code of saved.cells) this.add(code);
    const more = button("Add a cell", () => this.add("").editor.focus(), { class: "add" });
    this.element = el("div", "playground", this.workspace.element, el("div", "stack", this.#list, more));
    this.#queue = attempt(() => this.workspace.restore(saved.session));
  }

  /** @param {string} code */
  add(code) {
    const cell = new Cell(code, this);
    this.cells.push(cell);
    this.#list.append(cell.element);
    return cell;
  }

  /** @param {Cell} cell */
  remove(cell) {
    this.cells = this.cells.filter((other) => other !== cell);
    cell.element.remove();
    this.save();
  }

  save() {
    const cells = this.cells.map((cell) => cell.code);
    sessionStorage.setItem(SAVED, JSON.stringify({ tenant: this.tenant, session: this.workspace.sessionId, cells }));
  }

  /**
   * Offers code that reads the file.
   * @param {string} path
   */
  uploaded(path) {
    const reader = READERS[path.toLowerCase().split(".").at(-1) ?? ""];
    if (!reader) return;
    const spare = this.cells.find((cell) => !cell.code || (cell.code === EXAMPLE && !cell.busy && !cell.output.hasChildNodes()));
    (spare ?? this.add("")).code = `import pandas as pd\n\ndf = pd.${reader}(${JSON.stringify(path)})\ndf.head()`;
    this.save();
  }

  /** @param {Cell} cell @param {boolean} advance to the next cell */
  run(cell, advance) {
    if (cell.busy || !cell.code.trim()) return;
    const execution = this.#execute(cell.code);
    cell.wait();
    this.#queue = this.#queue.then(() => cell.follow(execution)).then(() => attempt(() => this.workspace.refresh()));
    if (advance) (this.cells[this.cells.indexOf(cell) + 1] ?? this.add("")).editor.focus();
  }

  stop() {
    return this.workspace.tell("interrupt");
  }

  /** @param {string} code */
  async *#execute(code) {
    yield* events(`${await this.workspace.path()}/executions`, { code });
  }
}

/** @type {Notebook | null} */
let notebook = null;

/** @param {Visit} visit */
export function playgroundView({ who }) {
  if (notebook?.tenant !== who.tenant) notebook = new Notebook(who.tenant);
  return [heading("Playground", "Run Python in a sandbox of your own. Variables last from cell to cell."), notebook.element];
}

/** Ends its session and forgets its code. */
export async function closePlayground() {
  // A session that cannot be ended now will end when it has been idle.
  await notebook?.workspace.end().catch(() => {});
  notebook = null;
  sessionStorage.removeItem(SAVED);
}
