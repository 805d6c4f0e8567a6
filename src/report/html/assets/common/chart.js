// Axes, with a cursor that follows the pointer or the arrow keys. The caller draws between them.

const CHART_MARGIN = { left: 62, right: 16, top: 20, bottom: 36 };

// Round numbers within the range, spaced by 1, 2 or 5 times a power of ten of `unit`.
function roundTicks(low, high, count, { unit = 1, whole = false } = {}) {
  const rough = (high - low) / unit / count;
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = unit * Math.max(whole ? 1 : 0, decade * [1, 2, 5, 10].find((factor) => factor * decade >= rough));
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

// An axis gives the share of its length at which a value lies.
function linearAxis(low, high, options = {}) {
  if (!(high - low > 1e-9 * Math.abs(high))) {
    const margin = options.whole ? 1 : Math.abs(high) / 10 || 1;
    [low, high] = [low === 0 ? 0 : low - margin, high + margin];
  }
  return {
    share: (value) => (value - low) / (high - low),
    ticks: (count) => roundTicks(low, high, count, options),
    format: options.format ?? ((value) => formatNumber(value, 6)),
  };
}

// Values below the range, such as 0, lie on its lower end.
function logAxis(low, high) {
  const first = Math.floor(Math.log10(low));
  const last = Math.max(first + 1, Math.ceil(Math.log10(high)));
  return {
    share: (value) => Math.max(0, (Math.log10(value) - first) / (last - first)),
    ticks: (count) => roundTicks(first, last, count, { whole: true }).map((power) => 10 ** power),
    format: (value) => formatNumber(value, 1),
  };
}

function axesOf(spec, plot) {
  const { left, right, top, bottom } = plot;
  return [
    spec.y.ticks(5).map((value) => [
      svg("line", { class: "grid", x1: left, x2: right, y1: plot.y(value), y2: plot.y(value) }),
      svg("text", { x: left - 8, y: plot.y(value) + 4, "text-anchor": "end" }, spec.y.format(value)),
    ]),
    spec.x.ticks(Math.max(2, (right - left) / 80)).map((value) =>
      svg("text", { x: plot.x(value), y: bottom + 16, "text-anchor": "middle" }, spec.x.format(value))),
    svg("line", { x1: left, x2: right, y1: bottom, y2: bottom, stroke: "var(--line)" }),
    svg("text", { x: (left + right) / 2, y: bottom + 32, "text-anchor": "middle" }, spec.xName),
    (spec.rules ?? []).map((rule) => {
      const x = plot.x(rule.at);
      const isAtEnd = x > right - Math.max(70, 7 * rule.label.length) && x > (left + right) / 2;
      return [
        svg("line", { class: `rule ${rule.class ?? ""}`, x1: x, x2: x, y1: top - 14, y2: bottom }),
        svg("text", { class: rule.class, x: x + (isAtEnd ? -5 : 5), y: top - 6, "text-anchor": isAtEnd ? "end" : null },
          rule.label),
      ];
    }),
  ];
}

// spec: { name, x, y, xName, height, rules, draw(plot), stops, describe(index), onPick(index), start }
// `stops` are the x values at which the cursor rests, in order. A rule is { at, label, class }.
function chart(spec) {
  const height = spec.height ?? 220;
  const readout = html("p", { class: "readout", "aria-live": "polite" });
  const cursor = svg("line", { class: "cursor", y1: CHART_MARGIN.top, y2: height - CHART_MARGIN.bottom });
  const picture = svg("svg", { width: "100%", height, tabindex: 0, role: "application", "aria-label": spec.name });
  const element = html("div", { class: "chart" }, picture, readout);
  let plot = null;
  let current = spec.start ?? spec.stops.length - 1;

  const moveTo = (index) => {
    current = Math.max(0, Math.min(spec.stops.length - 1, index));
    const x = plot.x(spec.stops[current]);
    fill(cursor, { x1: x, x2: x }, []);
    picture.append(cursor);
    refill(readout, spec.describe(current));
  };
  const moveToPointer = (event) => {
    const x = event.clientX - picture.getBoundingClientRect().left;
    const distances = spec.stops.map((stop) => Math.abs(plot.x(stop) - x));
    const nearest = distances.indexOf(lowest(distances));
    if (nearest !== current || !cursor.isConnected) moveTo(nearest);
  };
  const onkeydown = (event) => {
    const stride = event.shiftKey ? 10 : 1;
    const targets = { ArrowLeft: current - stride, ArrowRight: current + stride, Home: 0, End: Infinity };
    if (event.key === "Enter") spec.onPick?.(current);
    if (!(event.key in targets)) return;
    event.preventDefault();
    moveTo(targets[event.key]);
  };
  fill(picture, { onpointermove: moveToPointer, onkeydown, onclick: () => spec.onPick?.(current) }, []);

  new ResizeObserver(() => {
    const { left, top } = CHART_MARGIN;
    const [right, bottom] = [element.clientWidth - CHART_MARGIN.right, height - CHART_MARGIN.bottom];
    if (right <= left || right === plot?.right) return;
    const x = (value) => Math.round(10 * (left + spec.x.share(value) * (right - left))) / 10;
    const y = (value) => Math.round(10 * (bottom - spec.y.share(value) * (bottom - top))) / 10;
    plot = { left, right, top, bottom, x, y };
    refill(picture, axesOf(spec, plot), spec.draw(plot));
  }).observe(element);
  refill(readout, spec.describe(current));
  return element;
}

// Points are pairs of x and y. The line breaks where y is no number.
function linePath(plot, points, attributes) {
  const isDrawn = (point) => typeof point?.[1] === "number";
  const moves = points.map((point, i) =>
    isDrawn(point) ? `${isDrawn(points[i - 1]) ? "L" : "M"}${plot.x(point[0])} ${plot.y(point[1])}` : "");
  const usual = { fill: "none", "stroke-width": 1.75, "stroke-linejoin": "round" };
  return svg("path", { d: moves.join(""), ...usual, ...attributes });
}

// One path for all, which is far quicker than a circle each.
function dotsPath(plot, points, colour, size) {
  const moves = points.filter(([, y]) => typeof y === "number").map(([x, y]) => `M${plot.x(x)} ${plot.y(y)}h0`);
  return svg("path", { d: moves.join(""), stroke: colour, "stroke-width": size, "stroke-linecap": "round" });
}

// For NaN and Inf, along the top.
function crossesPath(plot, places, colour) {
  const moves = places.map((x) => `M${plot.x(x) - 4} ${plot.top}l8 8m0 -8l-8 8`);
  return svg("path", { class: "crosses", d: moves.join(""), stroke: colour, "stroke-width": 1.75 });
}

// A rule where each phase first begins, unless it is too brief to hold its name.
function phaseRules(points) {
  const starts = points.filter((point, i) => point.phase !== points[i - 1]?.phase);
  const end = points.at(-1).position;
  return starts
    .filter((point, i) => (starts[i + 1]?.position ?? end) - point.position > end / 14)
    .map((point) => ({ at: point.position, label: point.phase }));
}
