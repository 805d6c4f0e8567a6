// The graph's section: the picture, the search, and the details of what is selected.

function scrollOnDrag(element) {
  let distance = 0;
  element.addEventListener("mousedown", () => (distance = 0));
  element.addEventListener("mousemove", ({ buttons, movementX, movementY }) => {
    if (buttons !== 1) return;
    distance += Math.hypot(movementX, movementY);
    element.scrollBy(-movementX, -movementY);
  });
  // The end of a drag is no click on what lies under the pointer.
  element.addEventListener("click", (event) => distance > 5 && event.stopPropagation(), { capture: true });
}

class GraphView {
  constructor(process) {
    this.process = process;
    this.tree = new GraphTree(process);
    this.zoom = 1;
    this.matches = [];
    this.picture = svg("svg", { role: "group", "aria-label": "Graph", onkeydown: (event) => this.onKey(event) });
    this.viewport = html("div", { class: "viewport", tabindex: -1 }, this.picture);
    scrollOnDrag(this.viewport);
    this.panel = html("aside", { tabindex: 0, "aria-label": "Selected node" });
    this.matchCount = html("span", { class: "note", "aria-live": "polite" });
    this.element = html("div", null, this.toolbar(), html("div", { class: "graph" }, this.viewport, this.panel));

    this.tree.closeAll();
    const culprit = this.tree.nodes.find((node) => node.mark === "culprit");
    this.select(culprit ?? this.tree.model ?? this.tree.root.children[0]);
    // It can scroll only once it is on the page.
    queueMicrotask(() => culprit ? this.centreOn(culprit) : this.scrollToTopOf(this.selected));
  }

  toolbar() {
    const search = searchBox("Search ops, modules and lines", (words) => this.search(words));
    search.addEventListener("keydown", (event) => event.key === "Enter" && this.showMatch(event.shiftKey ? -1 : 1));
    const closeAll = () => {
      this.tree.closeAll();
      this.select(shownAs(this.selected));
      this.centreOn(this.selected);
    };
    return html("div", { class: "toolbar" }, search, this.matchCount, html("span", { class: "spacer" }),
      button("Close modules", closeAll),
      button("−", () => this.zoomTo(this.zoom / 1.25), { "aria-label": "Zoom out" }),
      button("+", () => this.zoomTo(this.zoom * 1.25), { "aria-label": "Zoom in" }),
      button("Fit", () => this.zoomTo(Math.min(1,
        (this.viewport.clientWidth - 4) / this.layout.width, (this.viewport.clientHeight - 4) / this.layout.height))));
  }

  draw() {
    this.layout = layOutGraph(this.tree, (item) => labelSize(this.process, item));
    const attributesOf = (item) => ({
      role: "button",
      tabindex: -1,
      "aria-expanded": item.children ? Boolean(item.isOpen) : null,
      onclick: () => this.activate(item),
    });
    refill(this.picture, drawGroup(this.process, this.layout, attributesOf));
    this.picture.setAttribute("viewBox", `0 0 ${this.layout.width} ${this.layout.height}`);
    this.applyZoom();
    for (const item of this.matches) shownAs(item).element.classList.add("match");
  }

  // Only the selected item is a stop of the Tab key, and the arrow keys move on from it.
  select(item, { redraw = false } = {}) {
    if (redraw || !this.layout || shownAs(item) !== item) {
      this.tree.reveal(item);
      this.draw();
    }
    this.selected?.element.classList.remove("selected");
    this.selected?.element.setAttribute("tabindex", -1);
    this.selected = item;
    item.element.classList.add("selected");
    item.element.setAttribute("tabindex", 0);
    refill(this.panel, item.children ? this.groupDetails(item) : this.nodeDetails(item));
    this.panel.scrollTop = 0;
  }

  // A group opens or closes, and stays where it is on the screen as far as scrolling allows.
  activate(item) {
    const before = item.element.getBoundingClientRect();
    if (item.children) item.isOpen = !item.isOpen;
    this.select(item, { redraw: Boolean(item.children) });
    const after = item.element.getBoundingClientRect();
    this.viewport.scrollBy((after.left + after.right - before.left - before.right) / 2, after.top - before.top);
    item.element.focus({ preventScroll: true });
  }

  onKey(event) {
    const shownIn = (group) => group.children.flatMap((item) => (item.isOpen ? [item, ...shownIn(item)] : [item]));
    const [item, shown] = [this.selected, shownIn(this.tree.root)];
    const moveTo = (target) => {
      if (!target?.parent) return;
      this.select(target);
      target.element.focus();
    };
    const actions = {
      ArrowDown: () => moveTo(shown[shown.indexOf(item) + 1]),
      ArrowUp: () => moveTo(shown[shown.indexOf(item) - 1]),
      ArrowRight: () => (item.isOpen ? moveTo(item.children[0]) : this.activate(item)),
      ArrowLeft: () => (item.isOpen ? this.activate(item) : moveTo(item.parent)),
      Enter: () => this.activate(item),
      " ": () => this.activate(item),
    };
    if (!(event.key in actions)) return;
    event.preventDefault();
    actions[event.key]();
  }

  search(words) {
    const textOf = (item) => {
      if (item.children) return `${item.path} ${item.type}`;
      const line = this.process.frames[item.line];
      return [item.name, moduleAround(item), item.autograd_node, line?.location, line?.source].join(" ");
    };
    // A hit in the name itself comes first, and a module before what it holds.
    const isNamed = (item) => hasAllWords(item.children ? textOf(item) : item.name, words);
    const rank = (item) => (!isNamed(item) ? 2 : item.children ? 0 : 1);
    const byRank = (a, b) => rank(a) - rank(b) || (a.path?.length ?? 0) - (b.path?.length ?? 0) || a.order - b.order;
    this.matches = this.tree.items.filter((item) => words.length > 0 && hasAllWords(textOf(item), words)).sort(byRank);
    this.matchIndex = null;
    const count = this.matches.length;
    const outcome = count === 0 ? "No match" : `${formatCount(count)} found; Enter goes to each`;
    this.matchCount.textContent = words.length > 0 ? outcome : "";
    this.select(this.selected, { redraw: true });
  }

  showMatch(stride) {
    const count = this.matches.length;
    if (count === 0) return;
    this.matchIndex = ((this.matchIndex ?? (stride > 0 ? -1 : 0)) + stride + count) % count;
    this.matchCount.textContent = `${formatCount(this.matchIndex + 1)} of ${formatCount(count)}`;
    this.select(this.matches[this.matchIndex]);
    this.centreOn(this.selected);
  }

  showFinding(opId) {
    const culprits = this.tree.nodes.filter((node) => node.mark === "culprit");
    this.select(culprits.find((node) => node.op === opId) ?? culprits[0] ?? this.selected);
    this.centreOn(this.selected);
    this.selected.element.focus({ preventScroll: true });
  }

  centreOn(item) {
    const [box, view] = [item.element.getBoundingClientRect(), this.viewport.getBoundingClientRect()];
    const offset = (start, end) => (box[start] + box[end] - view[start] - view[end]) / 2;
    this.viewport.scrollBy(offset("left", "right"), offset("top", "bottom"));
  }

  scrollToTopOf(item) {
    this.centreOn(item);
    this.viewport.scrollBy(0, item.element.getBoundingClientRect().top - this.viewport.getBoundingClientRect().top - 70);
  }

  applyZoom() {
    fill(this.picture, { width: this.layout.width * this.zoom, height: this.layout.height * this.zoom }, []);
  }

  zoomTo(zoom) {
    this.zoom = Math.min(3, Math.max(0.05, zoom));
    this.applyZoom();
    this.centreOn(this.selected);
  }

  groupDetails(group) {
    return [
      html("p", { class: "mono call" }, group.title ?? (group.path || "A sequence that repeats")),
      factList([
        ["Type", group.type],
        ["Ops", formatCount(group.opCount)],
        ["Copies", group.repeats > 1 && group.repeats],
      ]),
      note("Click a module to open or close it, and a node for its statistics and call stack. " +
        "The arrow keys do the same."),
    ];
  }

  nodeDetails(node) {
    const { process } = this;
    const copies = node.copies > 1 && node.copies;
    const facts = [["Backward", node.autograd_node], ["Gradient L2", node.gradient], ["Copies", copies]];
    const remark = node.remark && html("p", { class: node.mark === "culprit" ? "remark bad" : "remark" }, node.remark);
    const op = process.opsById.get(node.op);
    if (op) return [remark, opDetails(process, op, facts)];
    return [
      remark,
      html("p", { class: "mono call" }, node.name),
      factList([["Kind", node.kind], ["Module", moduleAround(node)], ...facts]),
      node.tensor > 0 && [html("h3", null, "Tensor"), tensorView(process.tensors[node.tensor])],
      html("h3", null, node.kind === "op" ? "Call stack" : "First used at"),
      stackView(process.stack(node.stack)),
    ];
  }
}

function graphLegend(tree) {
  const entries = [
    ["path", "path of the harmful NaN or Inf", "var(--bad)"],
    ["nonfinite", "holds a NaN or Inf", "var(--unsure)"],
  ];
  const isUsed = ([mark]) => tree.edges.some((edge) => edge.mark === mark);
  return legend(entries.filter(isUsed).map((entry) => entry.slice(1)));
}
