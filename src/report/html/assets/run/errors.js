// For two runs: how far each op's result lies from the reference's, beside what rounding would explain.

const NOISE_COLOUR = "light-dark(#dde2e9, #333b48)";

// A point is { position, error, expected, is_finding }. `spec` has the chart's words, and may replace the rest.
function errorChart(points, spec) {
  const positive = points.flatMap((point) => [point.error, point.expected])
    .filter((value) => typeof value === "number" && value > 0);
  const high = positive.length > 0 ? highest(positive) : 1;
  const low = Math.max(positive.length > 0 ? lowest(positive) : 1e-8, high * 1e-12);
  const series = (key, chosen = points) => chosen.map((point) => [point.position, point[key]]);
  const noise = series("expected").filter(([, value]) => value > 0);
  const nonfinite = points.filter((point) => isNonfinite(point.error));
  const findings = points.filter((point) => point.is_finding);
  return chart({
    x: linearAxis(0, points.at(-1).position, { whole: true, format: formatCount }),
    y: { ...logAxis(low / 2, high), format: formatShare },
    height: 260,
    stops: points.map((point) => point.position),
    start: Math.max(0, points.indexOf(findings[0])),
    draw: (plot) => [
      linePath(plot, [[0, 0], ...noise, [noise.at(-1)?.[0] ?? 0, 0]], { fill: NOISE_COLOUR }),
      dotsPath(plot, series("error"), seriesColour(0), points.length > 600 ? 3 : 5),
      crossesPath(plot, nonfinite.map((point) => point.position), seriesColour(0)),
      dotsPath(plot, series("error", findings), "var(--bad)", 11),
    ],
    ...spec,
  });
}

function errorLegend(points) {
  const findingKey = points.some((point) => point.is_finding) ? [["finding", "var(--bad)"]] : [];
  return legend([["error", seriesColour(0)], ["expected at most", NOISE_COLOUR], ...findingKey]);
}

function moduleChart(points, step) {
  const first = points.find((point) => point.is_finding);
  const describe = ({ module, reference_module: theirs, ...figures }) =>
    `${module}${theirs === module ? "" : ` (reference: ${theirs})`}: ${errorText(figures)}`;
  return [
    html("h2", null, `Error along the modules, step ${step}`),
    errorLegend(points),
    errorChart(points, {
      name: "Error along the modules",
      xName: "modules, in the order in which they return",
      rules: first ? [{ at: first.position, label: first.module }] : [],
      start: first ? points.indexOf(first) : points.length - 1,
      describe: (i) => describe(points[i]),
    }),
  ];
}

function tokenChart(points, { step, token_module: module }) {
  const errors = points.map((point) => (isNonfinite(point.error) ? Infinity : point.error));
  return [
    html("h2", null, `Error along the tokens, step ${step}${module ? `, in ${module}` : ""}`),
    errorLegend(points),
    errorChart(points, {
      name: "Error along the tokens",
      xName: "position in the reference's sequence",
      start: errors.indexOf(highest(errors)),
      describe: (i) => `Position ${points[i].position} of sequence ${points[i].sequence}: ${errorText(points[i])}`,
    }),
    note("Each point is one token. Padding is left out, and so are tokens whose row sketches were not kept."),
  ];
}

function forwardCharts(forward) {
  const [modules, tokens] = [unpack(forward.modules), unpack(forward.tokens)];
  return [
    modules.length > 1 && moduleChart(modules, forward.step),
    tokens.length > 1 && tokenChart(tokens, forward),
    note(forward.note),
  ];
}

function tensorChart(process, points, details) {
  const describe = ({ name, module, phase, ...figures }) =>
    `${name}${module ? ` in ${module}` : ""}, ${phase}: ${errorText(figures)}`;
  return errorChart(points, {
    name: "Error along the network",
    xName: "tensors, in the order in which they were computed",
    rules: phaseRules(points),
    describe: (i) => describe(points[i]),
    onPick: (i) => {
      const op = process.opsById.get(points[i].op);
      refill(details, op ? opDetails(process, op) : note(`Op ${points[i].op} is left out of this page.`));
    },
  });
}

function errorsSection(process) {
  const { errors, step } = process.data;
  const points = process.records(errors.points);
  const heading = html("h2", null, `Error along the network, step ${step}`);
  if (points.length === 0) return [heading, note("No tensor of this rank and step is paired with the reference's.")];
  const details = html("div");
  return [
    heading,
    errorLegend(points),
    tensorChart(process, points, details),
    note("An error is the L2 distance from the reference, relative to the tensor's norm; 0 lies on the axis. " +
      "The shade is the most that rounding explains there. Click a point for its op."),
    note(errors.note),
    details,
  ];
}
