// Colours of series, their legend, and bars that are stacked from them.

function seriesColour(index) {
  return `var(--series-${index % 10})`;
}

// `entries` are pairs of name and colour.
function legend(entries) {
  return html("div", { class: "legend" }, entries.map(([name, colour]) =>
    html("span", null, html("span", { class: "swatch", style: `background: ${colour}` }), name)));
}

// Of the series for which `isUsed(index)` holds.
function seriesLegend(names, isUsed, ...others) {
  return legend([...names.map((name, i) => [name, seriesColour(i)]).filter((_, i) => isUsed(i)), ...others]);
}

// The bar's whole width stands for `most`. A tick is { value, class }.
function stackedBar(names, values, most, format, ticks = []) {
  const share = (value) => `${most > 0 ? (100 * value) / most : 0}%`;
  const parts = values.map((value, i) => ({ value, i, title: `${names[i]}: ${format(value)}` }))
    .filter((part) => part.value > 0);
  return html("div", { class: "bar", role: "img", "aria-label": parts.map((part) => part.title).join(", ") },
    parts.map(({ value, i, title }) =>
      html("span", { title, style: `width: ${share(value)}; background: ${seriesColour(i)}` })),
    ticks.map((tick) => html("span", { class: `tick ${tick.class ?? ""}`, style: `left: ${share(tick.value)}` })));
}
