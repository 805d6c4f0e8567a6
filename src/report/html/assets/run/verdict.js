// What the commands found, with the source lines.

const RELATED_PLACES = {
  reference: "In the reference",
  deliberate_inf: "Inf from",
  modified_by: "The write is at",
  collective: "The others wait at",
};

// Only lines that ran an op were recorded, so the numbers may have gaps.
function excerptView(place) {
  const line = frameOf(place.line);
  return line && html("figure", { class: "excerpt" },
    html("figcaption", null, html("strong", null, line.location),
      html("span", { class: "faint" }, ` in ${line.function}`)),
    place.excerpt.map(({ number, frame, is_blamed }) =>
      html("div", { class: is_blamed ? "blamed" : null },
        html("span", { class: "line-number" }, number), html("code", null, frameOf(frame).source))));
}

function relatedFacts(finding) {
  return Object.entries(finding.related ?? {})
    .filter(([, row]) => row && String(row) !== String(finding.line))
    .map(([key, row]) => {
      const line = frameOf(row);
      return [RELATED_PLACES[key] ?? finding.related_label, [line.location, html("div", { class: "mono" }, line.source)]];
    });
}

function whereText(finding) {
  const numbered = ["step", "rank"].filter((key) => Number.isInteger(finding[key]));
  return [finding.op, finding.node, finding.module, finding.phase, ...numbered.map((key) => `${key} ${finding[key]}`)]
    .filter(Boolean).join(" · ");
}

function findingView(finding, revealInGraph) {
  const differences = finding.differences.map(({ what, reference, candidate }) => ["Differs",
    [`${what}: `, html("code", null, reference), " in the reference, ", html("code", null, candidate),
      " in the candidate"]]);
  const reveal = revealInGraph(finding);
  return html("div", { class: "finding columns" },
    finding.line && html("div", null,
      excerptView(finding), disclosure("Call stack", stackView(finding.stack.map(frameOf)))),
    html("div", null, factList([
      ["Cause", finding.explanation],
      ["Parameters", finding.parameters ?? ""],
      ...differences,
      ["Error", finding.error ? errorText(finding) : ""],
      ["Growth", finding.bytes_per_step ? `${formatBytes(finding.bytes_per_step)} a step` : ""],
      ["Asked for", finding.requested_bytes ? formatBytes(finding.requested_bytes) : ""],
      ...relatedFacts(finding),
      ["Sample", finding.samples ?? ""],
      ["Remedy", finding.remedy],
      ["Where", [whereText(finding), " ", reveal && button("Show in the graph", reveal, { class: "plain link" })]],
    ])));
}

// `revealInGraph(finding)` gives a function that does so, or null if the graph does not have the finding.
function verdictView(verdict, isFirst, revealInGraph) {
  const [first, ...others] = verdict.findings;
  const unlisted = verdict.finding_count - verdict.findings.length;
  const rest = verdict.text.slice(verdict.text.indexOf("\n") + 1).replace(/^\n+/, "").trimEnd();
  const label = ["All that ", html("code", null, `opscope ${verdict.command}`), " says"];
  const isTold = first || verdict.suspicions.length > 0;
  const wholeText = isTold ? disclosure(label, html("pre", null, verdict.text)) : rest && html("pre", null, rest);
  return html("div", { class: `verdict ${verdict.status}` },
    html(isFirst ? "h1" : "h2", null, verdict.headline),
    first && findingView(first, revealInGraph),
    others.map((finding) => disclosure(
      `Also: ${finding.kind.replaceAll("_", " ")} at ${frameOf(finding.line)?.location ?? whereText(finding)}`,
      findingView(finding, revealInGraph))),
    unlisted > 0 && note(`\`opscope ${verdict.command}\` has ${counted(unlisted, "more finding")}.`),
    verdict.suspicions.map((suspicion, index) => html("div", { class: "suspicion" },
      (first || index > 0) && html("h3", null, `Suspicious: ${suspicion.headline}`),
      findingView(suspicion, revealInGraph))),
    isTold && verdict.warnings.map((warning) => note(`Note: ${warning}.`)),
    wholeText);
}
