// The table of ops.

function opColumns(process, hasErrors) {
  const result = (op) => process.tensors[op.outputs[0]?.[1]];
  const figure = (name, valueOf, format = formatNumber) => ({
    name,
    class: "number",
    value: (op) => (isNonfinite(valueOf(op)) ? Infinity : valueOf(op)),
    text: (op) => format(valueOf(op)),
  });
  const nonfinite = figure("NaN, Inf", (op) => nonfiniteCount(process, op) || null, (count) => count && formatCount(count));
  return [
    { name: "Id", value: (op) => op.id },
    { name: "Step", value: (op) => op.step },
    { name: "Phase", value: (op) => op.phase },
    { name: "Op", class: "mono cut", value: (op) => op.name },
    { name: "Module", class: "cut", value: (op) => op.module },
    { name: "Line", class: "cut", value: (op) => process.fileAndLine(op.line) },
    { name: "Result", class: "mono cut", value: (op) => result(op)?.type },
    figure("Min", (op) => result(op)?.min),
    figure("Max", (op) => result(op)?.max),
    { ...nonfinite, class: "number bad" },
    ...(hasErrors ? [figure("Error", (op) => op.error, formatShare)] : []),
    figure("Time", (op) => op.time_ns / 1e9 || null, (seconds) => seconds && formatSeconds(seconds)),
  ];
}

function nonfiniteCount(process, op) {
  return sum(op.outputs.map(([, tensor]) => process.tensors[tensor].nonfinite));
}

function totalsTable(process) {
  const totals = process.records(process.data.ops.totals);
  const whole = sum(totals.map((total) => total.time_ns)) || 1;
  const share = (row) => `${((100 * row.time_ns) / whole).toFixed(1)}%`;
  return new SortableTable([
    { name: "Op", class: "mono", value: (row) => row.name },
    { name: "Calls", class: "number", value: (row) => row.calls, text: (row) => formatCount(row.calls) },
    { name: "Time", class: "number", value: (row) => row.time_ns, text: (row) => formatSeconds(row.time_ns / 1e9) },
    { name: "Share", class: "number", value: (row) => row.time_ns, text: share },
  ], totals, { pageSize: 12 }).element;
}

function opsSection(process) {
  const { ops } = process;
  const { blamed } = process.data.ops;
  const table = new SortableTable(opColumns(process, ops.some((op) => op.error !== null)), ops, {
    open: (op) => opDetails(process, op),
    isFlagged: (op) => blamed.includes(op.id),
  });
  table.reveal(process.opsById.get(blamed[0]) ?? ops.find((op) => op.step === process.data.step));

  const filters = {};
  const filterBy = (name, test) => {
    filters[name] = test;
    table.setRows(ops.filter((op) => Object.values(filters).every((passes) => passes(op))));
  };
  const choiceOf = (key, label) => choice(
    label,
    [["", `All ${key}s`], ...[...new Set(ops.map((op) => op[key]))].map((value) => [value, String(value)])],
    (value) => filterBy(key, (op) => value === "" || String(op[key]) === value),
  );
  const textOf = (op) => [op.name, op.module, op.node, process.location(op.line)].join(" ");
  const onchange = ({ target }) => filterBy("nonfinite", (op) => !target.checked || nonfiniteCount(process, op) > 0);
  return [
    html("h2", null, "Ops"),
    note(process.data.ops.note),
    html("div", { class: "toolbar" },
      searchBox("Filter by op, module or line", (words) => filterBy("words", (op) => hasAllWords(textOf(op), words))),
      choiceOf("step", "Step"),
      choiceOf("phase", "Phase"),
      html("label", null, html("input", { type: "checkbox", onchange }), " Only with NaN or Inf")),
    table.element,
    disclosure("Totals of the whole run, by op", totalsTable(process)),
  ];
}
