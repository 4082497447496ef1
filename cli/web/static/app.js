// The page: the list of threads, the open one, and the composer.
import { download, json, signIn } from "./api.js";
import { Composer } from "./composer.js";
import { Conversation } from "./conversation.js";
import { attempt, button, dialog, el, fill, problem } from "./dom.js";
import { moment } from "./format.js";

const place = () => new URLSearchParams(location.hash.slice(1));
/** @param {string} thread */
const linkTo = (thread) => `#${new URLSearchParams({ thread })}`;

let open = new Conversation(null, changed);
const composer = new Composer({ thread: () => open.name, ask, stop: () => open.stop() });
const threadList = el("nav", { "aria-label": "Threads" });
const about = el("p", "muted small about");
const title = el("h2");
const actions = el("div", "row push", button("Files", showFiles), button("Export", showExports));
const scroller = el("main");

async function listThreads() {
  /** @type {{ threads: ThreadSummary[], about: { model: string, endpoint: string } }} */
  const { threads, about: { model, endpoint } } = await json("threads");
  threads.sort((a, b) => (b.updated_at ?? "").localeCompare(a.updated_at ?? ""));
  fill(threadList, ...threads.map(({ name, title, updated_at }) =>
    el("a", { href: linkTo(name), title: name, "aria-current": name === open.name && "page" },
      el("span", {}, title.split("\n")[0]), el("span", "muted small", updated_at && moment(updated_at).slice(0, -3)))));
  fill(about, `Questions, samples and output go to ${model} at ${endpoint}. Whole files go only to the sandbox.`);
}

/** @param {Conversation} conversation @param {boolean} isBusy */
function changed(conversation, isBusy) {
  if (conversation !== open) return;
  const heading = open.saved?.title.split("\n")[0] ?? "New thread";
  if (open.name) history.replaceState(null, "", linkTo(open.name));
  if (!isBusy || heading !== title.textContent) listThreads().catch(() => {}); // the thread's own request tells of a failure
  fill(title, heading);
  document.title = `${heading} · Paddock`;
  actions.hidden = !open.saved;
  composer.busy = isBusy;
}

/** @param {string} question */
async function ask(question) {
  const conversation = open;
  let isTaken = false;
  composer.busy = true;
  try {
    isTaken = await conversation.ask(question);
  } catch (error) {
    if (/** @type {{ status?: number }} */ (error).status === 409) attempt(() => conversation.refresh());
    throw error;
  } finally {
    if (!isTaken) composer.restore(question);
    if (conversation === open) composer.busy = false;
  }
}

/** @param {string} label @param {string} note @param {() => unknown} action @param {boolean} [disabled] */
const choice = (label, note, action, disabled) => el("li", {}, button(label, action, { class: "link", disabled }), el("span", "muted small", note));

function showFiles() {
  const files = (open.saved?.made ?? []).map(({ path, name, is_kept }) =>
    choice(name, is_kept ? "" : "Too large to keep here; ask for it", () => download("download", { thread: open.name, made: path }, name.replace(/.*\//, "")), !is_kept));
  dialog("Files that the code made", files.length ? el("ul", "choices", ...files) : el("p", "empty", "None yet."));
}

function showExports() {
  const as = (/** @type {string} */ format, interactive = 0) => () => download("export", { thread: open.name, format, interactive }, `${open.name}.${format}`);
  dialog("Export this thread", el("ul", "choices",
    choice("Report", "One page with the answers, charts and files. It runs no script.", as("html")),
    choice("Interactive report", "The same, with a script that draws the Plotly charts.", as("html", 1)),
    choice("Notebook", "The code and its output, for Jupyter.", as("ipynb"))));
}

async function navigate() {
  await signIn(place());
  document.body.classList.remove("listing");
  open = new Conversation(place().get("thread"), changed);
  fill(scroller, open.element);
  changed(open, false);
  await open.refresh();
}

function acceptDrops() {
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.add("dropping");
  });
  addEventListener("dragleave", () => document.body.classList.remove("dropping"));
  addEventListener("drop", (event) => {
    document.body.classList.remove("dropping");
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    composer.add([...event.dataTransfer.files]);
  });
}

function startThread() {
  history.pushState(null, "", "#");
  composer.input.focus();
  return navigate();
}

async function start() {
  await signIn(place());
  await listThreads();
  const toggle = button("Threads", () => document.body.classList.toggle("listing"), { class: "toggle" });
  fill(document.body,
    el("aside", {}, el("div", "brand", el("img", { src: "icon.svg", alt: "" }), "Paddock"), button("New thread", startThread), threadList, about),
    el("div", "pane", el("header", {}, toggle, title, actions), scroller, el("footer", {}, composer.element)));
  acceptDrops();
  addEventListener("hashchange", () => attempt(navigate));
  addEventListener("focus", () => attempt(() => open.refresh()));
  await attempt(navigate);
}

start().catch((error) => {
  fill(document.body, el("div", "welcome", problem(error)));
  addEventListener("hashchange", () => location.reload());
});
