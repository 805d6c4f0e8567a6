// The process's vitals, by the part of their names before the dot.

function vitalsSection(process) {
  const vitals = process.records(process.data.vitals.list);
  const heading = html("h2", null, "Vitals");
  if (vitals.length === 0) return [heading, note("This run has no vitals.")];

  const hasReference = vitals.some((vital) => vital.reference !== null);
  const valueOf = ({ value, reference }) => [
    value ?? html("span", { class: "faint" }, "none"),
    hasReference && reference !== value && html("div", { class: "faint" }, `reference: ${reference ?? "none"}`),
  ];
  const groups = Map.groupBy(vitals, (vital) => vital.key.split(".")[0]);
  // How the run ended matters most.
  const names = [...groups.keys()].sort((a, b) => (b === "Run") - (a === "Run"));
  const groupView = (name) => html("div", { class: "vital-group" }, html("h3", null, name),
    factList(groups.get(name).map((vital) => [vital.key.slice(name.length + 1), valueOf(vital)])));
  return [heading, html("div", { class: "vitals" }, names.map(groupView)), note(process.data.vitals.note)];
}
