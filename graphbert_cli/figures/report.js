// The report's map. Plotly gets numbers only: it would read users' text as its own markup and
// templates. The legend, the tooltip and the search write that text with textContent.
"use strict";
(() => {
  const byId = (id) => document.getElementById(id);
  const data = JSON.parse(byId("map-data").textContent);
  const { nodes } = data;
  const [plot, legend, tooltip, found] = ["plot", "legend", "tooltip", "found"].map(byId);
  const rows = nodes.id.map((_, row) => row);
  const MOST_IN_SVG = 4000;
  const type = rows.length > MOST_IN_SVG && hasWebGL() ? "scattergl" : "scatter";
  const count = (number) => number.toLocaleString("en");

  function hasWebGL() {
    // A browser that would only emulate it is quicker without.
    const options = { failIfMajorPerformanceCaveat: true };
    const gl = document.createElement("canvas").getContext("webgl", options);
    return Boolean(gl?.getExtension("ANGLE_instanced_arrays"));
  }

  function element(name, text, ...children) {
    const made = document.createElement(name);
    made.textContent = text;
    made.append(...children);
    return made;
  }

  function card(row) {
    const lines = ["id", "text", "label", "prediction", "confidence", "split"]
      .filter((name) => nodes[name][row] !== null)
      .map((name) => {
        const value = nodes[name][row];
        const text = name === "confidence" ? `${(100 * value).toFixed(1)}%` : value;
        return element("div", "", element("dt", name), element("dd", text));
      });
    return element("dl", "", ...lines);
  }

  function trace(own, marker) {
    return {
      type,
      mode: "markers",
      hoverinfo: "none",
      x: own.map((row) => data.x[row]),
      y: own.map((row) => data.y[row]),
      customdata: own,
      marker: { size: data.size, ...marker },
    };
  }

  // The nodes of each colour, and how they look.
  function layers({ groups, codes, values, ticks, rest }) {
    const grey = { color: data.grey, size: 0.8 * data.size };
    const isRest = (row) => (groups ? codes[row] < 0 : values[row] === null);
    const others = { name: rest, glyph: "●", own: rows.filter(isRest), marker: grey, depth: -1e9 };
    if (groups) {
      const named = groups.map(({ name, glyph, color, symbol }, code) => {
        const own = rows.filter((row) => codes[row] === code);
        return { name, glyph, own, marker: { color, symbol }, depth: -own.length };
      });
      return [...named, others].filter(({ own }) => own.length);
    }
    const own = rows.filter((row) => !isRest(row));
    const colorbar = { ...ticks, thickness: 14, len: 0.7, outlinewidth: 0 };
    const marker = { color: own.map((row) => values[row]), colorscale: "Viridis", colorbar };
    return [{ own, marker, depth: 0 }, others].filter(({ own }) => own.length);
  }

  function legendEntry({ name, glyph, own, marker }, index) {
    const swatch = element("i", glyph);
    swatch.style.color = marker.color;
    const entry = element("button", "", swatch, element("span", name));
    entry.append(element("small", count(own.length)));
    entry.setAttribute("aria-pressed", "true");
    entry.onclick = () => {
      const visible = entry.getAttribute("aria-pressed") !== "true";
      entry.setAttribute("aria-pressed", String(visible));
      Plotly.restyle(plot, { visible }, index);
    };
    return entry;
  }

  function draw() {
    const listed = layers(data.colourings[byId("colouring").selectedIndex]);
    const stacked = [...listed].sort((a, b) => a.depth - b.depth); // small groups on top
    const named = listed.filter(({ glyph }) => glyph);
    legend.replaceChildren(...named.map((layer) => legendEntry(layer, stacked.indexOf(layer))));
    const layout = plot.layout ?? {
      margin: { l: 4, r: 4, t: 4, b: 4 },
      showlegend: false,
      hovermode: "closest",
      xaxis: { visible: false },
      yaxis: { visible: false, scaleanchor: "x" },
    };
    const modeBarButtons = [["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "autoScale2d"]];
    const config = { modeBarButtons, displaylogo: false, responsive: true, showTips: false };
    const traces = stacked.map(({ own, marker }) => trace(own, marker));
    return Plotly.react(plot, traces, layout, config);
  }

  function ring(row) {
    const sized = { xsizemode: "pixel", ysizemode: "pixel", x0: -11, x1: 11, y0: -11, y1: 11 };
    const line = { color: "#1f2328", width: 2.5 };
    return { type: "circle", xanchor: data.x[row], yanchor: data.y[row], line, ...sized };
  }

  function find(query) {
    let row = nodes.id.indexOf(query);
    if (row < 0) row = nodes.id.indexOf(query.trim());
    if (row < 0) {
      found.replaceChildren(...(query ? missing(query) : []));
      return Plotly.relayout(plot, { shapes: [] });
    }
    found.replaceChildren(card(row));
    const around = (middle) => [middle - 20, middle + 20];
    const view = { "xaxis.range": around(data.x[row]), "yaxis.range": around(data.y[row]) };
    return Plotly.relayout(plot, { shapes: [ring(row)], ...view });
  }

  function missing(query) {
    const message =
      rows.length < data.total
        ? `“${query}” is not on this map, which is a sample of ${count(rows.length)} of the ` +
          `${count(data.total)} nodes. It may still be in the graph.`
        : `No node has the id “${query}”.`;
    const part = query.trim().toLowerCase();
    const near = nodes.id.filter((id) => id.toLowerCase().includes(part)).slice(0, 5);
    const offers = near.map((id) => Object.assign(element("button", id), { className: "node" }));
    return [element("p", message + (near.length ? " Similar ids:" : ""), ...offers)];
  }

  function showTooltip({ points, event }) {
    tooltip.replaceChildren(card(points[0].customdata));
    tooltip.hidden = false;
    const beside = (at, size, room) => (at + 16 + size < room ? at + 16 : Math.max(0, at - 16 - size));
    tooltip.style.left = `${beside(event.clientX, tooltip.offsetWidth, innerWidth)}px`;
    tooltip.style.top = `${beside(event.clientY, tooltip.offsetHeight, innerHeight)}px`;
  }

  byId("colouring").onchange = draw;
  byId("search").onsubmit = (event) => {
    event.preventDefault();
    find(byId("query").value);
  };
  byId("reset").onclick = () =>
    Plotly.relayout(plot, { "xaxis.autorange": true, "yaxis.autorange": true });
  document.addEventListener("click", ({ target }) => {
    if (!target.matches?.("button.node")) return;
    byId("query").value = target.textContent;
    find(target.textContent);
    byId("map").scrollIntoView();
  });
  draw().then(() => {
    plot.on("plotly_hover", showTooltip);
    plot.on("plotly_unhover", () => (tooltip.hidden = true));
    plot.dataset.ready = "true";
  });
})();
