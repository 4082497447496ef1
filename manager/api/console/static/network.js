// What a session can reach, and previews of its web servers.
import { request } from "./api.js";
import { attempt, button, el, fill, toast } from "./dom.js";
import { moment } from "./format.js";

/** @param {Network | undefined} network */
export const reachesOut = (network) => Boolean(network?.allow.length || network?.services.length);

/** @param {Child[]} items */
const list = (items) => items.length > 0 && el("ul", "reach", ...items.map((item) => el("li", {}, item)));

/** @param {Service} service */
const serviceItem = ({ name, address, description }) =>
  el("span", {}, `${name} at `, el("code", {}, address), description && el("div", "muted", description));

/** @param {Network | undefined} network @returns {[string, Child][]} */
export const reachFacts = (network) => [
  ["Hosts", list(network?.allow.map((host) => host.replace(/:443$/, "")) ?? [])],
  ["Services", list(network?.services.map(serviceItem) ?? [])],
  ["Packages", network?.index],
];

/**
 * The page is the sandbox's, so it gets no hold on this one and is not told where it is.
 * @param {Preview} preview
 */
const previewLink = ({ url, port, expires_at }) =>
  el("li", {}, el("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, `Open port ${port}`), el("span", "muted", ` until ${moment(expires_at)}`));

/**
 * Nothing, unless the session may have previews.
 * @param {Session} session
 */
export function previewForm(session) {
  if (!session.network?.previews || session.ended) return null;
  const path = `sessions/${session.id}/previews`;
  const port = el("input", { type: "number", min: 1, max: 65535, required: true, placeholder: "Port", "aria-label": "Port to preview" });
  const links = el("ul", "reach small");
  async function create() {
    const preview = await (await request("POST", path, { port: port.valueAsNumber })).json();
    links.prepend(previewLink(preview));
  }
  async function revoke() {
    await request("DELETE", path);
    fill(links);
    toast("Every preview of the session is revoked.");
  }
  const controls = el("div", "row", port, el("button", { type: "submit" }, "Preview"), button("Revoke", revoke, { class: "quiet" }));
  const form = el("form", "preview", controls, links);
  form.onsubmit = (event) => {
    event.preventDefault();
    attempt(create);
  };
  return form;
}
