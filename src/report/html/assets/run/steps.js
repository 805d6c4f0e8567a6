// Loss and gradient norm over the steps.

// `runs` are { name, colour, rows }.
function stepChart(name, key, runs, rules) {
  const lines = runs.map((run) => ({
    ...run,
    points: run.rows.filter((row) => row[key] !== null).map((row) => [row.step, row[key]]),
  }));
  const all = lines.flatMap((line) => line.points);
  const heading = html("h3", null, name);
  if (all.length === 0) return html("div", null, heading, note("None was recorded."));

  const stops = [...new Set(all.map(([step]) => step))].sort((a, b) => a - b);
  const finite = all.map(([, value]) => value).filter((value) => !isNonfinite(value));
  const [low, high] = finite.length > 0 ? [lowest(finite), highest(finite)] : [0, 1];
  const margin = (high - low) / 10;
  const bottom = low < 0 ? low - margin : Math.max(low - margin, 0);
  const byStep = lines.map((line) => new Map(line.points));
  const valuesAt = (step) => lines.flatMap((line, i) =>
    (byStep[i].has(step) ? [`${line.name} ${formatNumber(byStep[i].get(step), 5)}`.trim()] : []));
  return html("div", null, heading, chart({
    name,
    x: linearAxis(stops[0], stops.at(-1), { whole: true, format: formatCount }),
    y: low > 0 && high > 100 * low ? logAxis(low, high) : linearAxis(bottom, high + margin),
    xName: "step",
    rules: rules.filter((rule) => rule.at >= stops[0] && rule.at <= stops.at(-1)),
    stops,
    describe: (i) => `Step ${formatCount(stops[i])}: ${valuesAt(stops[i]).join(", ")}`,
    draw: (plot) => lines.map(({ points, colour }) => [
      linePath(plot, points, { stroke: colour }),
      points.length <= 60 && dotsPath(plot, points, colour, 5),
      crossesPath(plot, points.filter(([, value]) => isNonfinite(value)).map(([step]) => step),
        lines.length > 1 ? colour : "var(--bad)"),
    ]),
  }));
}

function stepsSection(process, findingStep) {
  const { steps } = process.data;
  const [own, reference] = [process.records(steps.own), process.records(steps.reference)];
  const heading = html("h2", null, "Loss and gradient norm");
  if (own.length === 0) return [heading, note("No step with a backward pass has ended, so there is no loss to draw.")];

  const runs = reference.length === 0 ? [{ name: "", colour: seriesColour(0), rows: own }] : [
    { name: "reference", colour: seriesColour(1), rows: reference },
    { name: "candidate", colour: seriesColour(0), rows: own },
  ];
  const rules = Number.isInteger(findingStep) ? [{ at: findingStep, label: "finding", class: "bad" }] : [];
  const hasNonfinite = [...own, ...reference].some((row) => isNonfinite(row.loss) || isNonfinite(row.gradient_norm));
  return [
    heading,
    runs.length > 1 && legend(runs.map((run) => [run.name, run.colour])),
    html("div", { class: "columns" },
      stepChart("Loss", "loss", runs, rules), stepChart("Gradient norm", "gradient_norm", runs, rules)),
    note([hasNonfinite && "A cross stands for NaN or Inf.", steps.note].filter(Boolean).join(" ")),
  ];
}
