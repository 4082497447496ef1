// Runs in figure.html, which has no origin: draws the figure that the page posts, and reports its height.

const NEEDS_A_MAP = /geo|map$|mapbox|choropleth/;

addEventListener("message", async ({ source, data: { script, figure }, ports }) => {
  if (source !== parent) return;
  new ResizeObserver(() => ports[0].postMessage(document.body.offsetHeight)).observe(document.body);
  const place = document.body.appendChild(document.createElement("div"));
  try {
    const { data, layout, frames } = figure;
    if (data.some((/** @type {any} */ { type }) => NEEDS_A_MAP.test(type) && !/^(heat|tree)map$/.test(type))) {
      throw new Error("a map loads its outlines or tiles from the internet, which this page never does");
    }
    (0, eval)(script);
    const config = { responsive: true, displaylogo: false, modeBarButtonsToRemove: ["toImage", "sendChartToCloud"] };
    await /** @type {any} */ (window).Plotly.newPlot(place, { data, layout: { ...layout, width: undefined }, frames, config });
  } catch (error) {
    place.replaceWith(Object.assign(document.createElement("p"), { textContent: `This figure cannot be drawn. ${error}` }));
  }
});
