// One simulated step of a pipeline: a row for each stage, and a box for each pass of a micro-batch.

const PASS_HUES = [212, 30, 30, 150];

// Later chunks are darker.
function passColour(pass, depth = 0) {
  return `hsl(${PASS_HUES[pass]} 72% ${74 - 20 * depth}%)`;
}

function drawTasks(plot, tasks, chunks, rowHeight) {
  const widthOf = (task) => plot.x(task.end) - plot.x(task.start);
  const topOf = (task) => plot.top + task.stage * rowHeight;
  // A path for each colour, since there may be 100,000 tasks.
  const paths = [...Map.groupBy(tasks, (task) => passColour(task.pass, task.chunk / Math.max(1, chunks - 1)))]
    .map(([colour, alike]) => svg("path", {
      class: "tasks",
      fill: colour,
      d: alike.map((task) => {
        const width = (widthOf(task) > 8 ? widthOf(task) - 0.7 : widthOf(task)).toFixed(1);
        return `M${plot.x(task.start)} ${topOf(task)}h${width}v${rowHeight - 2}h-${width}z`;
      }).join(""),
    }));
  const numbers = tasks.filter((task) => widthOf(task) > 4 + 6 * String(task.batch).length).map((task) =>
    svg("text", {
      class: "task",
      x: plot.x((task.start + task.end) / 2),
      y: topOf(task) + rowHeight / 2 + 2.5,
      "text-anchor": "middle",
    }, task.batch));
  return [paths, numbers];
}

function timelineView(timeline, stages) {
  if (!timeline.tasks) return note(timeline.note);
  const seconds = (millionths) => (millionths * timeline.seconds) / 1e6;
  const tasks = timeline.tasks.map(([stage, pass, chunk, batch, start, end]) =>
    ({ stage, pass, chunk, batch, start: seconds(start), end: seconds(end) }));
  const ends = tasks.map((task) => task.end);
  const end = highest(ends, 0);
  const rowHeight = stages > 32 ? 14 : 24;
  const stops = Array.from({ length: 401 }, (_, i) => (end * i) / 400);
  const describe = (i) => {
    const running = tasks.filter((task) => task.start <= stops[i] && stops[i] < task.end);
    running.sort((a, b) => a.stage - b.stage);
    const named = running.slice(0, 4).map((task) => `stage ${task.stage} ${timeline.passes[task.pass]} ${task.batch}`);
    if (running.length > named.length) named.push("…");
    return `${formatSeconds(stops[i])}: ${running.length} of ${stages} busy; ${named.join(", ")}`;
  };
  const picture = chart({
    name: "Pipeline timeline",
    x: linearAxis(0, end, { format: formatSeconds }),
    y: {
      share: (stage) => 1 - (stage + 0.45) / stages,
      ticks: () => Array.from({ length: stages }, (_, stage) => stage),
      format: (stage) => `stage ${stage}`,
    },
    xName: "",
    height: stages * rowHeight + CHART_MARGIN.top + CHART_MARGIN.bottom,
    stops,
    start: 200,
    describe,
    draw: (plot) => drawTasks(plot, tasks, timeline.chunks, rowHeight),
  });
  const passes = [...new Set(tasks.map((task) => task.pass))].sort();
  return html("div", { class: "timeline" },
    html("div", { class: "toolbar" },
      legend(passes.map((pass) => [timeline.passes[pass], passColour(pass)])),
      html("span", { class: "note spacer" },
        `Numbers are micro-batches${timeline.chunks > 1 ? ", and later chunks are darker" : ""}.`),
      choice("Zoom", [1, 2, 4, 8, 16].map((zoom) => [zoom, `${zoom}×`]),
        (zoom) => (picture.style.width = `${100 * zoom}%`))),
    html("div", { class: "scrolls" }, picture),
    note(timeline.note));
}
