// The graph as a tree of groups, with its nodes as leaves. Every edge leads from a child to a later one.

// A group with more is divided into runs, so that opening it stays quick and readable.
const MOST_CHILDREN = 160;
const RUN_LENGTH = 40;
const FEWEST_SET_ASIDE = 8;

class GraphTree {
  constructor(process) {
    this.process = process;
    const { graph } = process.data;
    this.nodes = process.records(graph.nodes).map((node, order) => ({ ...node, order }));
    this.edges = process.records(graph.edges)
      .map(({ from, to, mark }) => ({ from: this.nodes[from], to: this.nodes[to], mark }));
    const groups = process.records(graph.groups).map((group) => ({ ...group, children: [], isOpen: false }));
    this.root = groups[0];
    for (const item of [...groups.slice(1), ...this.nodes]) {
      item.parent = groups[item.children ? item.parent : item.group];
      item.parent.children.push(item);
    }
    this.root.parent = null;
    this.root.isOpen = true;
    // A parameter or input stands just before the first op that reads it.
    for (const { from, to } of this.edges.toSorted((a, b) => b.to.order - a.to.order)) {
      if (from.kind !== "op") from.order = to.order - 0.5;
    }
    this.items = [];
    this.finish(this.root);
  }

  finish(group) {
    for (const child of group.children) {
      if (child.children) this.finish(child);
      else this.items.push(child);
    }
    group.children.sort((a, b) => a.order - b.order);
    if (!group.parent) this.setAsideAllButModels();
    while (group.children.length > MOST_CHILDREN) group.children = this.runsOf(group);
    this.sumUp(group);
  }

  // Collating, generation and metrics become closed runs between the calls that train, or else between all calls.
  setAsideAllButModels() {
    const calls = this.root.children.filter((child) => child.children);
    const trained = calls.filter((call) => call.trains);
    const models = new Set(trained.length > 0 ? trained : calls);
    const most = highest([...models].map((model) => model.opCount), 0);
    this.model = [...models].find((model) => model.opCount > most / 2);
    if (!this.model) return;
    this.setAside(this.root, (child) => models.has(child), (children) => {
      const modules = children.filter((child) => child.children).length;
      return modules > 0 ? `${counted(modules, "call")} without gradients` : "outside the model";
    });
    // So do long runs of ops between the trunk's modules, such as those that make a mask.
    for (const group of trunkOf(this.model).filter(({ children }) => children.some((child) => child.path))) {
      this.setAside(group, (child) => child.children, (children) => this.fileOf(children) ?? "ops");
    }
  }

  fileOf(nodes) {
    const files = nodes.filter((node) => node.line).map((node) => this.process.fileAndLine(node.line).split(":")[0]);
    return [...Map.groupBy(files, (file) => file)].sort((a, b) => b[1].length - a[1].length)[0]?.[0];
  }

  setAside(parent, stays, titleOf) {
    const runs = [[]];
    for (const child of parent.children) {
      if (stays(child)) runs.push([child], []);
      else runs.at(-1).push(child);
    }
    parent.children = runs.flatMap((children) => {
      if (children.length < FEWEST_SET_ASIDE) return children;
      const run = { parent, children, title: titleOf(children), path: "", type: "", repeats: 1, isAside: true };
      for (const child of children) child.parent = run;
      while (run.children.length > MOST_CHILDREN) run.children = this.runsOf(run);
      this.sumUp(run);
      return [run];
    });
  }

  runsOf(parent) {
    const runs = [];
    let opsBefore = 0;
    for (let first = 0; first < parent.children.length; first += RUN_LENGTH) {
      const children = parent.children.slice(first, first + RUN_LENGTH);
      const run = { parent, children, path: "", type: "", repeats: 1 };
      for (const child of run.children) child.parent = run;
      this.sumUp(run);
      const modules = children.filter((child) => child.path).map((child) => localName(child.path, run));
      run.title = new Set(modules).size > 1
        ? `${modules[0]} to ${modules.at(-1)}`
        : `ops ${formatCount(opsBefore + 1)} to ${formatCount(opsBefore + run.opCount)}`;
      opsBefore += run.opCount;
      runs.push(run);
    }
    return runs;
  }

  sumUp(group) {
    const marks = group.children.map((child) => child.mark);
    group.order = group.children.at(-1)?.order ?? 0;
    group.opCount = sum(group.children.map((child) => child.opCount ?? Number(child.kind === "op")));
    group.trains = group.children.some((child) => child.trains || child.autograd_node);
    group.mark = ["culprit", "path"].find((mark) => marks.includes(mark)) ?? "";
    if (group.parent) this.items.push(group);
  }

  // Opens what holds the item.
  reveal(item) {
    for (let group = item.parent; group; group = group.parent) group.isOpen = true;
  }

  // Leaves open only the model and its trunk.
  closeAll() {
    for (const item of this.items) item.isOpen = false;
    if (this.model) this.reveal(this.model);
    for (const group of trunkOf(this.model ?? this.root)) group.isOpen = true;
  }
}

// The group, and the groups in it that each hold most of the one around them.
function trunkOf(group) {
  const inner = group.children.find((child) => !child.isAside && child.opCount > 0.6 * group.opCount);
  return [group, ...(inner ? trunkOf(inner) : [])];
}

// The item, or the closed group that hides it.
function shownAs(item) {
  let shown = item;
  for (let group = item.parent; group; group = group.parent) {
    if (!group.isOpen) shown = group;
  }
  return shown;
}

// The path of the innermost module around the item.
function moduleAround(item) {
  let group = item.parent;
  while (group && !group.path) group = group.parent;
  return group?.path ?? "";
}

// Without the part that the group around it already shows.
function localName(name, item) {
  const prefix = `${moduleAround(item)}.`;
  return name.startsWith(prefix) ? name.slice(prefix.length) : name;
}
