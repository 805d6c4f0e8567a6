// The statistics and call stack of one op, as the graph, the chart of errors and the op table show them.

function factList(facts) {
  const known = facts.filter(([, value]) => value || value === 0);
  return html("dl", { class: "facts" },
    known.map(([name, value]) => [html("dt", null, name), html("dd", null, value)]));
}

function frameItem(frame) {
  return html("li", { class: frame.owner },
    html("span", { class: "place" }, frame.location, html("span", { class: "faint" }, ` in ${frame.function}`)),
    frame.source && html("code", null, frame.source));
}

// The framework's own frames are most of a stack and seldom matter, so they appear on request.
function stackView(frames) {
  if (frames.length === 0) return note("No Python line was running.");
  const hidden = frames.filter((frame) => frame.owner === "framework").length;
  const list = html("ol", { class: `stack ${hidden === frames.length ? "whole" : ""}` }, frames.map(frameItem));
  const onchange = () => list.classList.toggle("whole");
  const toggle = html("label", { class: "note" },
    html("input", { type: "checkbox", onchange }), ` Show ${counted(hidden, "frame")} of the framework`);
  return [list, hidden > 0 && hidden < frames.length && toggle];
}

function tensorView(tensor, role) {
  const figures = [["min", tensor.min], ["max", tensor.max], ["mean", tensor.mean], ["L2", tensor.l2]]
    .filter(([, value]) => value !== null)
    .map(([name, value]) => [name, formatNumber(value)]);
  if (tensor.zeros) figures.push(["zeros", formatCount(tensor.zeros)]);
  return html("div", { class: "tensor" },
    html("div", null, role && html("span", { class: "faint" }, `${role} `), html("code", null, tensor.type), " ",
      tensor.name),
    tensor.remark && html("div", { class: tensor.nonfinite ? "bad" : "faint" }, tensor.remark),
    html("div", { class: "figures" }, figures.map(([name, text]) =>
      html("span", null, html("span", { class: "faint" }, `${name} `), text))));
}

function errorText({ error, expected }) {
  if (error === null || error === undefined) return "";
  return formatShare(error) + (expected === null ? "" : `, where ${formatShare(expected)} was expected`);
}

function opDetails(process, op, moreFacts = []) {
  return html("div", { class: "op-details" },
    html("div", null,
      html("p", { class: "mono call" }, op.call),
      factList([
        ["Op", `${op.id}, step ${op.step}, ${op.phase}${op.time_ns > 0 ? `, ${formatSeconds(op.time_ns / 1e9)}` : ""}`],
        ["Module", op.module],
        ["Ran in", op.node],
        ["Error", errorText(op)],
        ...moreFacts,
      ]),
      html("h3", null, "Tensors"),
      process.ports(op.inputs).map((tensor) => tensorView(tensor, `in ${tensor.slot}`)),
      process.ports(op.outputs).map((tensor) => tensorView(tensor, `out ${tensor.slot}`)),
      op.ports_left_out > 0 && note(`And ${op.ports_left_out} more, which \`opscope show\` lists.`)),
    html("div", null, html("h3", null, "Call stack"), stackView(process.stack(op.stack))));
}
