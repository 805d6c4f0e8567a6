// For two runs: how far each op's result lies from the reference's, beside what rounding would explain.

const NOISE_COLOUR = "light-dark(#dde2e9, #333b48)";

function errorChart(process, points, details) {
  const positive = points.flatMap((point) => [point.error, point.expected])
    .filter((value) => typeof value === "number" && value > 0);
  const high = positive.length > 0 ? highest(positive) : 1;
  const low = Math.max(positive.length > 0 ? lowest(positive) : 1e-8, high * 1e-12);
  const series = (key, chosen = points) => chosen.map((point) => [point.position, point[key]]);
  const noise = series("expected").filter(([, value]) => value > 0);
  const nonfinite = points.filter((point) => isNonfinite(point.error));
  const findings = points.filter((point) => point.is_finding);
  const describe = ({ name, module, phase, ...figures }) =>
    `${name}${module ? ` in ${module}` : ""}, ${phase}: ${errorText(figures)}`;
  const onPick = (i) => {
    const op = process.opsById.get(points[i].op);
    refill(details, op ? opDetails(process, op) : note(`Op ${points[i].op} is left out of this page.`));
  };
  return chart({
    name: "Error along the network",
    x: linearAxis(0, points.at(-1).position, { whole: true, format: formatCount }),
    y: { ...logAxis(low / 2, high), format: formatShare },
    xName: "tensors, in the order in which they were computed",
    height: 300,
    rules: phaseRules(points),
    stops: points.map((point) => point.position),
    start: Math.max(0, points.indexOf(findings[0])),
    describe: (i) => describe(points[i]),
    onPick,
    draw: (plot) => [
      linePath(plot, [[0, 0], ...noise, [noise.at(-1)?.[0] ?? 0, 0]], { fill: NOISE_COLOUR }),
      dotsPath(plot, series("error"), seriesColour(0), points.length > 600 ? 3 : 5),
      crossesPath(plot, nonfinite.map((point) => point.position), seriesColour(0)),
      dotsPath(plot, series("error", findings), "var(--bad)", 11),
    ],
  });
}

function errorsSection(process) {
  const { errors, step } = process.data;
  const points = process.records(errors.points);
  const heading = html("h2", null, `Error along the network, step ${step}`);
  if (points.length === 0) return [heading, note("No tensor of this rank and step is paired with the reference's.")];
  const details = html("div");
  const findingKey = points.some((point) => point.is_finding) ? [["finding", "var(--bad)"]] : [];
  return [
    heading,
    legend([["error", seriesColour(0)], ["expected at most", NOISE_COLOUR], ...findingKey]),
    errorChart(process, points, details),
    note("An error is the L2 distance from the reference, relative to the tensor's norm; 0 lies on the axis. " +
      "The shade is the most that rounding explains there. Click a point for its op."),
    note(errors.note),
    details,
  ];
}
