// Draws a laid-out graph as SVG.

// Labels are in a fixed-width font, so that a box can be sized without measuring its text.
const CHARACTER_WIDTH = { title: 7.3, detail: 6.1 };
const LONGEST_LABEL = 40;

function endOf(text) {
  return text.length > LONGEST_LABEL ? `…${text.slice(1 - LONGEST_LABEL)}` : text;
}

function labelOf(process, item) {
  if (!item.children) {
    const detail = item.kind === "op" ? process.fileAndLine(item.line) : process.tensors[item.tensor]?.type;
    return { title: endOf(localName(item.name, item)), detail: endOf(detail ?? "") };
  }
  const times = item.repeats > 1 ? ` ×${item.repeats}` : "";
  const name = endOf(item.title ?? (localName(item.path, item) || "repeated")) + times;
  const type = item.type === item.path ? "" : item.type;
  if (item.isOpen) return { title: `− ${name}`, detail: endOf(type) };
  return { title: `+ ${name}`, detail: [endOf(type), counted(item.opCount, "op")].filter(Boolean).join(", ") };
}

function labelSize(process, item) {
  const { title, detail } = labelOf(process, item);
  const widths = [title.length * CHARACTER_WIDTH.title, detail.length * CHARACTER_WIDTH.detail];
  return { width: 22 + (item.isOpen ? sum(widths) + 8 : highest(widths)), height: detail ? 36 : 24 };
}

function linkPath(layout, { upper, lower, upperOffset, lowerOffset }) {
  const [x1, x2] = [upper.x + upperOffset, lower.x + lowerOffset];
  const [y1, y2] = [layout.bands[upper.row].bottom, layout.bands[lower.row].top];
  const middle = (y1 + y2) / 2;
  return `M${x1} ${upper.y + upper.height}V${y1}C${x1} ${middle} ${x2} ${middle} ${x2} ${y2}V${lower.y}`;
}

// `attributesOf(item)` makes an item's element respond. It is kept as item.element.
function drawGroup(process, layout, attributesOf) {
  const edges = EDGE_MARKS.map((mark, i) => svg("path", {
    class: `edge ${mark}`,
    d: layout.links.filter((link) => link.mark === i).map((link) => linkPath(layout, link)).join(""),
  }));
  const boxes = [...layout.boxes.values()].map(({ item, inner, x, y, width, height }) => {
    const { title, detail } = labelOf(process, item);
    const transform = `translate(${x - width / 2} ${y})`;
    const classes = `item ${item.children ? "group" : item.kind} ${inner ? "open" : item.mark}`;
    item.element = svg("g", { class: classes, "aria-label": `${title} ${detail}`, ...attributesOf(item) });
    if (!inner) {
      return fill(item.element, { transform }, [
        svg("rect", { width, height, rx: item.children || item.kind === "op" ? 5 : 14 }),
        svg("text", { x: width / 2, y: 16, "text-anchor": "middle" }, title),
        svg("text", { class: "detail", x: width / 2, y: 29, "text-anchor": "middle" }, detail),
      ]);
    }
    fill(item.element, null, [
      svg("rect", { width, height: GRAPH_SPACING.title, rx: 5 }),
      svg("text", { x: 9, y: 16 }, title, svg("tspan", { class: "detail", dx: 8 }, detail)),
    ]);
    return svg("g", { transform },
      svg("rect", { class: "frame", width, height, rx: 6 }), drawGroup(process, inner, attributesOf), item.element);
  });
  return [edges, boxes];
}
