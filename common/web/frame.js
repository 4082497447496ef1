// Runs in frame.html, which has no origin: shows the HTML that the console posts, and reports its height.

addEventListener("message", ({ source, data, ports }) => {
  if (source !== parent) return;
  const template = document.createElement("template");
  template.innerHTML = data;
  // Redirects and DNS prefetching are ways out that the frame's policy does not cover.
  for (const element of template.content.querySelectorAll("meta, link, iframe")) element.remove();
  for (const link of template.content.querySelectorAll("a, area")) link.removeAttribute("href");
  document.body.replaceChildren(template.content);
  new ResizeObserver(() => ports[0].postMessage(document.body.offsetHeight)).observe(document.body);
});
