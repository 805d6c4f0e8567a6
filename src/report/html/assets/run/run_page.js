// The page of one run or two: the verdict on all processes, and then the sections of the one that is chosen.

function showPage({ about, verdicts, forward, processes }) {
  setSubject(about.reference ? `${about.run} against ${about.reference}` : about.run);
  const sections = {
    verdict: addSection("verdict", "Verdict"),
    graph: addSection("graph", "Graph"),
    steps: addSection("steps", "Loss"),
    errors: about.reference && addSection("errors", "Error"),
    memory: addSection("memory", "Memory"),
    vitals: addSection("vitals", "Vitals"),
    ops: addSection("ops", "Ops"),
  };
  document.querySelector("main").append(html("footer", null, `Written by opscope ${about.version}`));
  let graph = null;

  const showProcess = (index) => {
    const process = new Process(processes[index]);
    const { data } = process;
    graph = data.graph.nodes ? new GraphView(process) : null;
    refill(sections.graph, html("h2", null, `Graph of step ${data.step}`),
      graph && [graph.element, graphLegend(graph.tree)], note(data.graph.note));
    refill(sections.steps, stepsSection(process, (verdicts[0].findings[0] ?? verdicts[0].suspicions[0])?.step));
    if (sections.errors) refill(sections.errors, forward && forwardCharts(forward), errorsSection(process));
    refill(sections.memory, memorySection(process));
    refill(sections.vitals, vitalsSection(process));
    refill(sections.ops, opsSection(process));
    rankChoice.value = index;
  };
  const byRank = processes.map((_, i) => i).sort((a, b) => processes[a].rank - processes[b].rank);
  const rankChoice = choice("Rank", byRank.map((i) => [i, processes[i].name]), showProcess);

  const revealInGraph = (finding) => {
    const index = processes.findIndex(({ rank, step, graph: drawn, ops }) =>
      rank === finding.rank && step === finding.step && drawn.has_culprit && ops.blamed.includes(finding.op_id));
    return index < 0 ? null : () => {
      if (Number(rankChoice.value) !== index) showProcess(index);
      sections.graph.scrollIntoView();
      graph.showFinding(finding.op_id);
    };
  };
  refill(sections.verdict, verdicts.map((verdict, i) => verdictView(verdict, i === 0, revealInGraph)),
    about.notes.map(note));

  if (processes.length > 1) addControl(rankChoice);
  addThemeSwitch();
  if (processes.length > 0) showProcess(0);
}
