// The loss, the learning rate, and the norms of gradients and updates over the steps.

// Of [name, value] pairs.
function listValues(values) {
  return values.map(([name, value]) => `${name} ${formatNumber(value, 5)}`.trim()).join(", ");
}

// `lines` are { name, colour, points, dashes }.
function stepChart(name, lines, rules, describeValues = listValues) {
  const all = lines.flatMap((line) => line.points);
  const heading = html("h3", null, name);
  if (all.length === 0) return html("div", null, heading, note("None was recorded."));

  const stops = [...new Set(all.map(([step]) => step))].sort((a, b) => a - b);
  const finite = all.map(([, value]) => value).filter((value) => !isNonfinite(value));
  const [low, high] = finite.length > 0 ? [lowest(finite), highest(finite)] : [0, 1];
  const margin = (high - low) / 10;
  const bottom = low < 0 ? low - margin : Math.max(low - margin, 0);
  // Lines of different sizes need a logarithmic axis even if one of them touches 0.
  const least = lines.length > 2 && low === 0 ? lowest(finite.filter((value) => value > 0)) : low;
  const byStep = lines.map((line) => new Map(line.points));
  const valuesAt = (step) => lines.flatMap((line, i) => (byStep[i].has(step) ? [[line.name, byStep[i].get(step)]] : []));
  const isSparse = (points) => points.length <= (lines.length > 4 ? 12 : 60);
  return html("div", null, heading, chart({
    name,
    x: linearAxis(stops[0], stops.at(-1), { whole: true, format: formatCount }),
    y: least > 0 && high > 100 * least ? logAxis(least, high) : linearAxis(bottom, high + margin),
    xName: "step",
    rules: rules.filter((rule) => rule.at >= stops[0] && rule.at <= stops.at(-1)),
    stops,
    describe: (i) => `Step ${formatCount(stops[i])}: ${describeValues(valuesAt(stops[i]))}`,
    draw: (plot) => lines.map(({ points, colour, dashes }) => [
      linePath(plot, points, { stroke: colour, "stroke-dasharray": dashes }),
      isSparse(points) && dotsPath(plot, points, colour, 5),
      crossesPath(plot, points.filter(([, value]) => isNonfinite(value)).map(([step]) => step),
        lines.length > 1 ? colour : "var(--bad)"),
    ]),
  }));
}

function knownPoints(rows, valueOf) {
  return rows.map((row) => [row.step, valueOf(row)]).filter(([, value]) => value !== null);
}

// Colours tell two runs apart, or else the groups.
function rateChart(runs, rules) {
  const hasGroups = runs.some((run) => run.rates.lines.length > 1);
  const lines = runs.flatMap((run) => run.rates.lines.map(({ group, points }, i) => ({
    name: `${run.name} ${hasGroups ? `group ${group}` : ""}`.trim(),
    colour: runs.length > 1 ? run.colour : seriesColour(i),
    dashes: runs.length > 1 && i > 0 ? `${2 * i} 3` : null,
    points,
  })));
  return fill(stepChart("Learning rate", lines, rules), null,
    [hasGroups && runs.length === 1 && legend(lines.map((line) => [line.name, line.colour]))]);
}

// From blue to red, so that a trend with depth shows.
function layerColour(index, count) {
  return `oklch(0.68 0.15 ${Math.round(280 - 255 * index / Math.max(count - 1, 1))})`;
}

// The least and the greatest.
function describeLayers(values) {
  const size = ([, value]) => (isNonfinite(value) ? Number.MAX_VALUE : value);
  const sorted = values.toSorted((a, b) => size(a) - size(b));
  const words = sorted.map(([name, value]) => `${formatNumber(value, 3)} in ${name}`);
  return words.length === 1 ? words[0] : `from ${words[0]} to ${words.at(-1)}`;
}

function layerCharts(process, rules, isCompared) {
  const { layers } = process.data.steps;
  const rows = process.records(layers.steps);
  if (rows.length === 0) return note("The layers' norms are taken when an optimizer steps, and none was recorded.");

  const all = layers.names.map((text, index) =>
    ({ index, name: process.data.texts[text] || "(no module)", colour: layerColour(index, layers.names.length) }));
  const charts = html("div", { class: "columns" });
  const key = html("div");
  const show = (chosen) => {
    const shown = chosen === "" ? all : [all[chosen]];
    const linesOf = (column) =>
      shown.map((layer) => ({ ...layer, points: knownPoints(rows, (row) => row[column][layer.index]) }));
    refill(charts, stepChart("Gradient norm by layer", linesOf("gradient_norms"), rules, describeLayers),
      stepChart("Update size by layer", linesOf("update_norms"), rules, describeLayers));
    refill(key, legend(shown.map((layer) => [layer.name, layer.colour])));
  };
  show("");
  return html("div", { class: "layers" },
    choice("Layer", [["", "All layers"], ...all.map((layer) => [layer.index, layer.name])], show), charts, key,
    note([isCompared && "The layers are the candidate's.", "A layer's gradient is as the optimizer used it, after any "
      + "clipping. An update's size is an estimate of the norm of the change in its parameters.", layers.note,
    ].filter(Boolean).join(" ")));
}

function stepsSection(process, findingStep) {
  const { steps } = process.data;
  const [own, reference] = [process.records(steps.own), process.records(steps.reference)];
  const heading = html("h2", null, "Loss, gradients and updates");
  if (own.length === 0) return [heading, note("No step with a backward pass has ended, so there is no loss to draw.")];

  const ownRun = { name: "", colour: seriesColour(0), rows: own, rates: steps.own_rates };
  const runs = reference.length === 0 ? [ownRun] : [
    { name: "reference", colour: seriesColour(1), rows: reference, rates: steps.reference_rates },
    { ...ownRun, name: "candidate" },
  ];
  const linesOf = (key) => runs.map((run) => ({ ...run, points: knownPoints(run.rows, (row) => row[key]) }));
  const rules = Number.isInteger(findingStep) ? [{ at: findingStep, label: "finding", class: "bad" }] : [];
  const hasNonfinite = [...own, ...reference].some((row) => isNonfinite(row.loss) || isNonfinite(row.gradient_norm));
  return [
    heading,
    runs.length > 1 && legend(runs.map((run) => [run.name, run.colour])),
    html("div", { class: "columns thirds" }, stepChart("Loss", linesOf("loss"), rules),
      stepChart("Gradient norm", linesOf("gradient_norm"), rules), rateChart(runs, rules)),
    note([hasNonfinite && "A cross stands for NaN or Inf.", steps.note, steps.own_rates.note].filter(Boolean).join(" ")),
    layerCharts(process, rules, runs.length > 1),
  ];
}
