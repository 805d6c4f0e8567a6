// The planner's page: all layouts side by side, and then the stages and timeline of the one that is chosen.

const MEMORY_FORMATS = {
  GiB: (bytes) => `${(bytes / 2 ** 30).toFixed(1)} GiB`,
  MB: (bytes) => `${formatCount(Math.round(bytes / 2 ** 20))} MB`,
};

// Draws the memory of any stage of these layouts, all to one scale.
class MemoryBars {
  constructor(layouts, unit) {
    this.format = MEMORY_FORMATS[unit];
    this.stages = layouts.flatMap((layout) => layout.stages);
    this.names = Object.keys(this.stages[0].parts);
    const sizes = this.stages.flatMap((stage) => [stage.peak, sum(Object.values(stage.parts))]);
    this.most = 1.02 * highest([...sizes, ...layouts.map((layout) => layout.budget)]);
  }

  bar(layout, stage) {
    const ticks = [{ value: stage.peak }, { value: layout.budget, class: "bad" }];
    return stackedBar(this.names, Object.values(stage.parts), this.most, this.format, ticks);
  }

  peak(layout, stage) {
    const isOver = !layout.fits && stage.peak > layout.budget;
    return html("span", { class: isOver ? "bad" : null }, this.format(stage.peak), isOver && " over");
  }

  legend() {
    const isUsed = (i) => this.stages.some((stage) => stage.parts[this.names[i]] > 0);
    return seriesLegend(this.names, isUsed, ["peak", "var(--ink)"], ["budget", "var(--bad)"]);
  }
}

function layoutsView(layouts, memory, choose) {
  const timeNames = Object.keys(layouts[0].time);
  const longest = highest(layouts.map((layout) => layout.seconds));
  const fullest = (layout) => layout.stages[layout.fullest_stage];
  const timeBar = (layout) => stackedBar(timeNames, Object.values(layout.time), longest, formatSeconds);
  const table = plainTable([
    { name: "Layout", value: (layout) => button(layout.name, null, { class: "plain link" }) },
    ...(layouts[0].mfu ? [{ name: "MFU", class: "number", value: (layout) => formatShare(layout.mfu) }] : []),
    { name: "Step", class: "number", value: (layout) => formatSeconds(layout.seconds) },
    { name: "Time", class: "bar-cell", value: timeBar },
    { name: "Peak", class: "number", value: (layout) => memory.peak(layout, fullest(layout)) },
    { name: "Memory of the fullest stage", class: "bar-cell", value: (layout) => memory.bar(layout, fullest(layout)) },
  ], layouts, (layout) => ({ class: "opens", onclick: () => choose(layouts.indexOf(layout)) }));
  const isUsed = (i) => layouts.some((layout) => layout.time[timeNames[i]] > 1e-6 * layout.seconds);
  return html("div", { class: "layouts" }, table, html("div", { class: "columns" },
    html("div", null, html("h3", null, "Time"), seriesLegend(timeNames, isUsed)),
    html("div", null, html("h3", null, "Memory"), memory.legend())));
}

function stagesView(layout, memory) {
  const budget = `Of a budget of ${memory.format(layout.budget)}`;
  return html("div", { class: "stages" }, memory.legend(), plainTable([
    { name: "Stage", class: "number", value: (stage) => layout.stages.indexOf(stage) },
    { name: "Layers", class: "number", value: (stage) => stage.layers },
    { name: "Peak", class: "number", value: (stage) => memory.peak(layout, stage) },
    { name: budget, class: "bar-cell", value: (stage) => memory.bar(layout, stage) },
  ], layout.stages), note(layout.memory_note));
}

function showPage(data) {
  const { layouts } = data;
  setSubject(data.heading);
  addThemeSwitch();
  const summary = refill(addSection("layouts", "Layouts"), html("h1", null, data.heading));
  const text = html("pre", { tabindex: 0 }, data.text.slice(data.heading.length).trim());
  if (layouts.length === 0) {
    summary.append(text);
    return;
  }
  const [timeline, stages] = [addSection("timeline", "Timeline"), addSection("stages", "Stages")];
  const memory = new MemoryBars(layouts, data.memory_unit);
  const choose = (index) => {
    const layout = layouts[index];
    summary.querySelectorAll("tbody tr").forEach((row, i) => {
      row.classList.toggle("chosen", i === index);
      row.querySelector("button").ariaPressed = i === index;
    });
    refill(timeline, html("h2", null, `Timeline of ${layout.name}`), html("p", { class: "faint" }, layout.description),
      timelineView(layout.timeline, layout.stages.length));
    refill(stages, html("h2", null, `Memory of each stage of ${layout.name}`), stagesView(layout, memory));
  };
  const verdict = layouts[0].fits ? null : html("p", { class: "bad" }, html("strong", null, "It does not fit."));
  fill(summary, null, [verdict, layoutsView(layouts, memory, choose), note(data.note)]);
  refill(addSection("text", "Details"), html("h2", null, "Details"), text);
  choose(0);
}
