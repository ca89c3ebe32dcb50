// A chart as Plotly's traces and layout. Colours are for a light page: the style sheet turns them for a dark one.
// Colours that stay apart with any colour vision (after Okabe and Ito). Each also has its own dash and marker.
const COLOURS = ["#0b5cad", "#d55e00", "#008a65", "#b5578f", "#b87f00", "#3a9bd5", "#18202e", "#7a5c3e"];
const DASHES = ["", "7,3", "2,2", "9,3,2,3", "4,4", "12,4", "1,4"];
const MARKERS = {
  circle: "M-4,0a4,4 0 1,0 8,0a4,4 0 1,0-8,0", square: "M-4,-4h8v8h-8z", diamond: "M0,-5L5,0L0,5L-5,0z",
  "triangle-up": "M0,-5L5,4H-5z", "triangle-down": "M0,5L5,-4H-5z", cross: "M-1.5,-5h3v3.5h3.5v3h-3.5v3.5h-3v-3.5h-3.5v-3h3.5z",
};
const PATTERNS = ["", "/", ".", "x", "\\", "-"];
const [INK, MUTED, GRID] = ["#18202e", "#566072", "#e9ecf1"];
const MOST_MARKERS = 30;

const cycle = (list, k) => list[k % list.length];
// Plotly reads tags, entities and %{templates} in its labels.
const text = (value) => typeof value === "string" ? value.replace(/[&<>%]/g, (c) => `&#${c.charCodeAt(0)};`) : value;
const isTime = (value) => typeof value === "string" && /^\d{4}-\d\d-\d\d(T[\d:.]+)?$/.test(value);
const isCategory = (values) => values.some((value) => typeof value === "string" && !isTime(value));

// Lines over time fill the whole width, and leave no room for a label.
function ruleInLegend(chart) {
  const rules = chart.rules.filter((rule) => rule.y != null);
  return rules.length === 1 && chart.series.some((series) => isTime(series.x[0])) ? rules[0] : null;
}

function look(series, position) {
  const k = series.style ?? position;
  if (series.kind === "guide" || series.kind === "band") return { colour: "#7c8799", dash: "4,3" };
  return { colour: cycle(COLOURS, k), dash: cycle(DASHES, k), marker: cycle(Object.keys(MARKERS), k), pattern: cycle(PATTERNS, k) };
}

// One closed outline for each unbroken stretch, so that a gap in the data is a gap in the band.
function band(series, colour) {
  const x = [], y = [];
  let stretch = [];
  for (let k = 0; k <= series.x.length; k++) {
    if (series.low[k] != null && series.high[k] != null) { stretch.push(k); continue; }
    for (const j of stretch) { x.push(series.x[j]); y.push(series.high[j]); }
    for (const j of stretch.reverse()) { x.push(series.x[j]); y.push(series.low[j]); }
    x.push(null); y.push(null);
    stretch = [];
  }
  return { x: x.map(text), y, mode: "lines", fill: "toself", fillcolor: `${colour}26`, line: { color: `${colour}26`, width: 0.5 }, hoverinfo: "skip" };
}

function traces(series, position, chart) {
  const { colour, dash, marker, pattern } = look(series, position);
  if (series.kind === "band") return [band(series, colour)];
  const flat = isCategory(series.y), bounded = series.low.length > 0, values = flat ? series.x : series.y;
  const format = (flat ? chart.x : chart.y).format.replace(/\.0?%/, ".1%") || ".4~g";
  const where = series.labels.length && isTime(series.x[0]) ? "" : flat ? "%{y}: " : "%{x}: ";
  const trace = {
    x: series.x.map(text), y: series.y.map(text), name: text(series.name), hovertext: series.labels.map(text),
    meta: text(series.name), customdata: series.low.map((low, k) => [low, series.high[k]]),
    hovertemplate: `<b>%{meta}</b>${series.labels.length ? "<br>%{hovertext}" : ""}<br>${where}`
      + `%{${flat ? "x" : "y"}:${format}}${bounded ? ` (%{customdata[0]:${format}} to %{customdata[1]:${format}})` : ""}<extra></extra>`,
    marker: { color: colour, symbol: marker, size: series.kind === "points" ? 8 : 5.5 },
    opacity: series.faint ? 0.55 : 1,
    line: { color: colour, width: series.kind === "guide" || series.faint ? 1.2 : 2.1, dash: dash.replace(/\d+/g, "$&px") || "solid" },
  };
  if (series.kind === "guide") return [{ ...trace, mode: "lines", hovertemplate: undefined, hoverinfo: "skip" }];
  if (series.kind === "steps") return [{ ...trace, mode: "lines", line: { ...trace.line, shape: "hv" } }];
  const whiskers = (wanted) => ({
    array: values.map((v, k) => wanted(k) && series.high[k] != null ? series.high[k] - v : null),
    arrayminus: values.map((v, k) => wanted(k) && series.low[k] != null ? v - series.low[k] : null),
    color: series.kind === "bar" ? INK : colour, thickness: 1.2, width: 0,
  });
  if (series.kind === "line") {
    // A point with no neighbour has no line or band, so it needs a marker and whiskers.
    const alone = (k) => series.y[k - 1] == null && series.y[k + 1] == null;
    const every = Math.ceil(series.y.length / (MOST_MARKERS / 3)), few = series.y.length <= MOST_MARKERS;
    const size = series.y.map((_, k) => few || (chart.series.length > 1 && k % every === position % every) || alone(k) ? 5.5 : 0);
    const line = { ...trace, mode: "lines+markers", marker: { ...trace.marker, size, opacity: 1, line: { width: 0 } } };
    return bounded ? [band(series, colour), { ...line, error_y: whiskers(alone) }] : [line];
  }
  if (bounded) trace[flat ? "error_x" : "error_y"] = whiskers(() => true);
  if (series.kind === "points") return [{ ...trace, mode: "markers", cliponaxis: false }];
  const fill = { color: colour, pattern: { shape: pattern, fgcolor: "#fff", bgcolor: colour, size: 6, solidity: 0.25 } };
  return [{ ...trace, type: "bar", orientation: flat ? "h" : "v", marker: fill }];
}

// Cut in the middle, and never inside a letter with its marks. The cut also ends any right-to-left phrase.
function shortened(name, room) {
  const letters = Array.from(new Intl.Segmenter().segment(name), (part) => part.segment);
  if (letters.filter((letter) => bare(letter)).length <= room) return name;
  return `${letters.slice(0, room / 2).join("")}\u2069\u2069…\u2068${letters.slice(1 - room / 2).join("")}`;
}

// Round values along a log axis, as many as fit. Plotly's own overlap once they are written in full.
function logTicks(values, most) {
  const [low, high] = [Math.min(...values), Math.max(...values)], first = Math.floor(Math.log10(low));
  const powers = Array.from({ length: Math.ceil(Math.log10(high)) - first + 1 }, (_, k) => 10 ** (first + k));
  const choices = [[1, 2, 5], [1, 3], [1]].map((steps) => powers.flatMap((power) => steps.map((step) => step * power)));
  return choices.find((ticks) => ticks.filter((tick) => tick >= low && tick <= high).length <= most) ?? choices[2];
}

function axis(spec, values, width) {
  const type = isCategory(values) ? "category" : values.some(isTime) ? "date" : spec.log ? "log" : "linear";
  const found = {
    type, title: { text: text(spec.title), standoff: 8 }, tickformat: spec.format.replace(/\.\d%/, ".2~%"), automargin: true,
    gridcolor: GRID, zerolinecolor: "#b9c1ce", rangemode: spec.zero ? "tozero" : "normal", ticklabelstandoff: 4, nticks: 7,
    range: spec.range && type === "log" ? spec.range.map(Math.log10) : spec.range ?? undefined,
  };
  if (type === "date") Object.assign(found, { nticks: Math.floor(width / 90), showgrid: false, ticks: "outside", tickcolor: GRID });
  if (type === "log" && spec.format.endsWith("r")) found.tickvals = logTicks(values.filter((value) => value > 0), Math.min(width / 80, 7));
  if (type !== "category") return found;
  const names = [...new Set(values)], room = Math.floor(width / 16);
  return { ...found, showgrid: false, tickvals: names.map(text), ticktext: names.map((name) => text(shortened(String(name), room))) };
}

function layout(chart, width, height) {
  const [x, y] = ["x", "y"].map((name) => axis(chart[name], chart.series.flatMap((series) => series[name]), width));
  if (chart.x.format.endsWith("r")) x.nticks = Math.min(Math.floor(width / 85), 7);
  if (y.type === "category") y.autorange = "reversed";
  const label = (words, more) => ({ text: text(words), showarrow: false, font: { size: 11, color: INK }, ...more });
  const place = (value, scale) => scale.type === "log" ? Math.log10(value) : value;
  const line = { color: INK, width: 1, dash: "3px,3px" }, shapes = [], annotations = [];
  const paper = "#ffffffc0", clock = (time) => Date.parse(time) || time;
  const along = (value) => x.range && x.type === "date" ? (clock(value) - clock(x.range[0])) / (clock(x.range[1]) - clock(x.range[0])) : 0;
  chart.spans.forEach((span, k) => {
    shapes.push({ type: "rect", yref: "paper", x0: span.start, x1: span.end, y0: 0, y1: 1, fillcolor: "#b3261e12", line: { width: 0 }, layer: "below" });
    const side = along(span.start) > 0.8 ? { x: span.end, xanchor: "right" } : { x: span.start, xanchor: "left" };
    if (chart.spans.findIndex((other) => other.label === span.label) === k) {
      annotations.push(label(span.label, { ...side, yref: "paper", y: 1, yanchor: "bottom", font: { size: 11, color: "#b3261e" } }));
    }
  });
  for (const rule of chart.rules.filter((rule) => rule.y != null)) {
    shapes.push({ type: "line", xref: "paper", x0: 0, x1: 1, y0: rule.y, y1: rule.y, line });
    if (rule !== ruleInLegend(chart)) annotations.push(label(rule.label, { xref: "paper", x: 0, xanchor: "left", y: place(rule.y, y), yanchor: "bottom", bgcolor: paper, yshift: 1 }));
    y.autorangeoptions = { include: [0.96 * rule.y, 1.12 * rule.y] };
  }
  chart.rules.filter((rule) => rule.y == null).forEach((rule, k, upright) => {
    shapes.push({ type: "line", yref: "paper", y0: 0, y1: 1, x0: rule.x, x1: rule.x, line });
    // Over time, the top edge is kept for spans, and several labels take turns in three rows.
    const isCrowded = x.type === "date" && upright.length + chart.spans.length > 1;
    const inside = { xanchor: along(rule.x) > 0.75 ? "right" : "left", yanchor: "top", yshift: -15 * (k % 3), bgcolor: paper };
    annotations.push(label(rule.label, { x: place(rule.x, x), yref: "paper", y: 1, ...(isCrowded ? inside : { yanchor: "bottom" }) }));
  });
  if (chart.view) [x, y].forEach((scale, k) => Object.assign(scale, { range: [...chart.view[k]], autorange: false }));
  // A finger that lands on a chart must still scroll the page.
  const dragmode = matchMedia("(pointer: coarse)").matches ? chart.view ? "pan" : false : "zoom";
  x.fixedrange = y.fixedrange = !dragmode;
  return {
    width, height, xaxis: x, yaxis: y, shapes, annotations: annotations.filter((a) => a.text), showlegend: false, dragmode,
    margin: { l: 8, r: 12, t: 18, b: 8 }, bargap: 0.25, paper_bgcolor: "#fff0", plot_bgcolor: "#fff0",
    font: { family: getComputedStyle(document.querySelector(".fairmon")).fontFamily, size: 12, color: MUTED },
    hovermode: "closest", hoverlabel: { bgcolor: "#fff", font: { color: INK } },
  };
}
