// Lays the open part of a GraphTree out in rows, from the top down. Each open group is laid out alone and is then one
// box among its siblings. An edge enters and leaves it through ports, and passes each row through a bend, so that it
// crosses no box. All edges from one source share their ports and bends.

const GRAPH_SPACING = { row: 22, box: 14, bend: 9, padding: 12, title: 24 };
const EDGE_MARKS = ["", "nonfinite", "path"]; // in order of importance

// A box is { width, height, row, x, y, above, below }, with x at its centre. A link joins two boxes; its offsets lead
// from their centres to where it meets them.
function newBox(fields) {
  return { width: 0, height: 0, x: 0, above: [], below: [], ...fields };
}

function lookUp(map, key, make) {
  if (!map.has(key)) map.set(key, make());
  return map.get(key);
}

class GroupLayout {
  // `sizeOf(item)` gives the width and height of a node, of a closed group, or of an open group's title.
  constructor(group, sizeOf, all) {
    all.set(group, this);
    this.group = group;
    this.leastWidth = group.parent ? sizeOf(group).width : 0;
    this.boxes = new Map(group.children.map((item) => [
      item,
      newBox(item.isOpen ? { item, inner: new GroupLayout(item, sizeOf, all) } : { item, ...sizeOf(item) }),
    ]));
    this.entrances = new Map(); // by source
    this.exits = new Map();
    this.wires = new Map(); // by source, and then by the box that it leads to
  }

  // `from` and `to` are children, or null for the outside.
  addWire(source, from, to, mark) {
    const start = from ? this.boxes.get(from) : lookUp(this.entrances, source, newBox);
    const end = to ? this.boxes.get(to) : lookUp(this.exits, source, newBox);
    const wire = lookUp(lookUp(this.wires, source, () => new Map()), end, () => ({ source, start, end, mark }));
    wire.mark = Math.max(wire.mark, mark);
  }

  arrange() {
    for (const box of this.boxes.values()) {
      if (!box.inner) continue;
      box.inner.arrange();
      Object.assign(box, { width: box.inner.width, height: box.inner.height });
    }
    const wires = [...this.wires.values()].flatMap((byEnd) => [...byEnd.values()]);
    this.assignRows(wires);
    this.link(wires);
    this.placeAcross();
    this.placeDown();
  }

  assignRows(wires) {
    const boxes = [...this.boxes.values()];
    const between = wires.filter((wire) => wire.start.item && wire.end.item);
    const [into, outOf] = [Map.groupBy(between, (wire) => wire.end), Map.groupBy(between, (wire) => wire.start)];
    for (const box of boxes) box.row = 1 + highest((into.get(box) ?? []).map((wire) => wire.start.row), 0);
    // What could be anywhere, such as a weight and its transpose, goes just above its reader.
    for (const box of boxes.toReversed()) {
      const readers = outOf.get(box) ?? [];
      if (readers.length > 0 && readers.length >= (into.get(box)?.length ?? 0)) {
        box.row = lowest(readers.map((wire) => wire.end.row)) - 1;
      }
    }
    const lastRow = 1 + highest(boxes.map((box) => box.row), 0);
    for (const port of this.entrances.values()) port.row = 0;
    for (const port of this.exits.values()) port.row = lastRow;
    this.rows = Array.from({ length: lastRow + 1 }, () => []);
    for (const box of [...this.entrances.values(), ...boxes, ...this.exits.values()]) this.rows[box.row].push(box);
  }

  link(wires) {
    this.links = [];
    const join = (upper, lower, source) => {
      const offset = (box, ports) => (box.inner ? box.inner[ports].get(source).x - box.width / 2 : 0);
      const link = { upper, lower, mark: 0, upperOffset: offset(upper, "exits"),
        lowerOffset: offset(lower, "entrances") };
      for (const list of [upper.below, lower.above, this.links]) list.push(link);
      return link;
    };
    const trunks = new Map(); // by source, the link into its bend in each row
    for (const { source, start, end, mark } of wires) {
      const trunk = lookUp(trunks, source, () => []);
      let upper = start;
      for (let row = start.row + 1; row < end.row; row++) {
        if (!trunk[row]) {
          trunk[row] = join(upper, newBox({ row }), source);
          this.rows[row].push(trunk[row].lower);
        }
        trunk[row].mark = Math.max(trunk[row].mark, mark);
        upper = trunk[row].lower;
      }
      join(upper, end, source).mark = mark;
    }
  }

  // Sweeps down and up, and moves each box towards its neighbours. The first sweeps may reorder a row.
  placeAcross() {
    for (const row of this.rows) spread(row, () => 0);
    for (let sweep = 0; sweep < 9; sweep++) {
      const isDown = sweep % 2 === 0;
      for (const row of isDown ? this.rows : this.rows.toReversed()) {
        const wishes = new Map(row.map((box) => [box, wishOf(box, isDown)]));
        if (sweep < 6) row.sort((a, b) => wishes.get(a) - wishes.get(b));
        spread(row, (box) => wishes.get(box));
      }
    }
    const boxes = this.rows.flat();
    const left = lowest(boxes.map((box) => box.x - box.width / 2));
    const right = highest(boxes.map((box) => box.x + box.width / 2));
    this.width = Math.max(this.leastWidth, right - left + 2 * GRAPH_SPACING.padding);
    for (const box of boxes) box.x += (this.width - left - right) / 2;
  }

  // The first and last rows hold the ports, which lie on the group's border.
  placeDown() {
    let top = 0;
    this.bands = this.rows.map((row, i) => {
      const height = i === 0 && this.group.parent ? GRAPH_SPACING.title - 8 : highest(row.map((box) => box.height), 0);
      for (const box of row) box.y = i === 0 ? 0 : top + (height - box.height) / 2;
      const band = { top, bottom: top + height };
      const isAtBorder = i === 0 || i === this.rows.length - 2;
      top += height + (isAtBorder ? GRAPH_SPACING.padding + 3 : GRAPH_SPACING.row);
      return band;
    });
    this.height = this.bands.at(-1).bottom;
  }
}

// Boxes follow boxes and bends follow bends where they can. Otherwise a mask that feeds every layer would push each
// further aside than the last.
function wishOf(box, isDown) {
  const preferred = (links) => {
    const alike = links.filter((link) => !link.upper.item === !link.lower.item);
    return alike.length > 0 ? alike : links;
  };
  const above = preferred(box.above).map((link) => link.upper.x + link.upperOffset - link.lowerOffset);
  const below = preferred(box.below).map((link) => link.lower.x + link.lowerOffset - link.upperOffset);
  const [first, second] = isDown ? [above, below] : [below, above];
  const places = first.length > 0 ? first : second;
  return places.length > 0 ? sum(places) / places.length : box.x;
}

// Puts the boxes of a row as near their wishes as they can be without overlapping, by pooling those that push against
// each other. A bend weighs more, which keeps long edges straight.
function spread(row, wishOfBox) {
  const pools = [];
  let packedAt = 0;
  row.forEach((box, i) => {
    const before = row[i - 1];
    if (before) packedAt += (before.width + box.width) / 2 + GRAPH_SPACING[before.item || box.item ? "box" : "bend"];
    let pool = { shift: wishOfBox(box) - packedAt, weight: box.item ? 1 : 2, members: [[box, packedAt]] };
    while (pools.length > 0 && pools.at(-1).shift > pool.shift) {
      const left = pools.pop();
      const weight = left.weight + pool.weight;
      const shift = (left.shift * left.weight + pool.shift * pool.weight) / weight;
      pool = { shift, weight, members: left.members.concat(pool.members) };
    }
    pools.push(pool);
  });
  for (const { shift, members } of pools) {
    for (const [box, at] of members) box.x = at + shift;
  }
}

function lineageOf(item) {
  return item ? [...lineageOf(item.parent), item] : [];
}

function layOutGraph(tree, sizeOf) {
  const layouts = new Map();
  const root = new GroupLayout(tree.root, sizeOf, layouts);
  for (const edge of tree.edges) {
    const [source, target] = [shownAs(edge.from), shownAs(edge.to)];
    if (source === target) continue;
    const [out, into] = [lineageOf(source), lineageOf(target)];
    const fork = out.findIndex((item, i) => item !== into[i]);
    if (out[fork].order >= into[fork].order) continue;
    const mark = EDGE_MARKS.indexOf(edge.mark);
    layouts.get(out[fork - 1]).addWire(source, out[fork], into[fork], mark);
    for (const item of out.slice(fork + 1)) layouts.get(item.parent).addWire(source, item, null, mark);
    for (const item of into.slice(fork + 1)) layouts.get(item.parent).addWire(source, null, item, mark);
  }
  root.arrange();
  return root;
}
