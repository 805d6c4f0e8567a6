// Live tensor bytes through the step with the peak, and who held them then.

function memoryChart(names, samples, peak) {
  const totals = samples.map((sample) => sum(sample.bytes));
  const unit = 1024 ** Math.floor(Math.log2(Math.max(peak / 2, 1)) / 10);
  const upTo = (count) => samples.map((sample) => [sample.position, sum(sample.bytes.slice(0, count))]);
  const describe = (i) => {
    const parts = samples[i].bytes.flatMap((bytes, k) => (bytes > 0 ? [`${names[k]} ${formatBytes(bytes)}`] : []));
    return `${formatBytes(totals[i])}, ${samples[i].phase}: ${parts.join(", ")}`;
  };
  return chart({
    name: "Memory over the step",
    x: linearAxis(samples[0].position, samples.at(-1).position, { whole: true, format: formatCount }),
    y: linearAxis(0, 1.05 * peak, { unit, format: formatBytes }),
    xName: "allocations and releases, in their order",
    height: 260,
    rules: phaseRules(samples),
    stops: samples.map((sample) => sample.position),
    start: totals.indexOf(highest(totals)),
    describe,
    // Each area covers the lower part of the one before it.
    draw: (plot) => names.map((_, k) => samples.some((sample) => sample.bytes[k] > 0) && linePath(
      plot, [[samples[0].position, 0], ...upTo(k + 1), [samples.at(-1).position, 0]], { fill: seriesColour(k) },
    )).reverse(),
  });
}

function holderTable(names, title, nameOf, rows) {
  const most = highest(rows.map((row) => sum(row.bytes)));
  return html("div", null, plainTable([
    { name: title, class: "cut", value: nameOf },
    { name: "At the peak", class: "number", value: (row) => formatBytes(sum(row.bytes)) },
    { name: "", class: "bar-cell", value: (row) => stackedBar(names, row.bytes, most, formatBytes) },
  ], rows));
}

function deviceView(process, names, device) {
  const samples = process.records(device.timeline);
  const peak = sum(device.peak);
  return [
    html("p", null, "The peak on ", device.device, " is ", html("strong", null, formatBytes(peak)),
      `, in step ${device.step} (${device.phase}) at ${device.location}.`),
    seriesLegend(names, (k) => samples.some((sample) => sample.bytes[k] > 0)),
    samples.length > 0 && memoryChart(names, samples, peak),
    html("div", { class: "columns" },
      holderTable(names, "Line", (row) => process.location(row.line) || "(before the recording)",
        process.records(device.lines)),
      holderTable(names, "Module", (row) => row.module || "(outside modules)", process.records(device.modules))),
  ];
}

function memorySection(process) {
  const { memory } = process.data;
  const names = memory.categories.map((name) => name.replace("_", " "));
  return [
    html("h2", null, "Memory"),
    memory.devices.map((device) => deviceView(process, names, device)),
    note(memory.devices.length > 0 ? memory.note : "No allocation was recorded."),
  ];
}
