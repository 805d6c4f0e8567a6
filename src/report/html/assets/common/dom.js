// Elements are built only here, and strings only ever become text nodes, so users' text cannot become markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== null && value !== undefined) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) element.append(child);
  }
  return element;
}

// Children may be nested in arrays. Those that are null, false or empty are left out.
function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function refill(element, ...children) {
  element.replaceChildren();
  return fill(element, null, children);
}

// What stands between backquotes is a command.
function note(text) {
  const parts = (text ?? "").split("`").map((part, i) => (i % 2 ? html("code", null, part) : part));
  return text && html("p", { class: "note" }, parts);
}

function button(label, onclick, attributes) {
  return html("button", { type: "button", onclick, ...attributes }, label);
}

function disclosure(label, ...children) {
  return html("details", null, html("summary", null, label), children);
}

// `options` are pairs of value and text.
function choice(label, options, onChoose) {
  return html(
    "select",
    { "aria-label": label, onchange: (event) => onChoose(event.target.value) },
    options.map(([value, text]) => html("option", { value }, text)),
  );
}

function searchBox(label, onSearch) {
  const oninput = (event) => onSearch(event.target.value.toLowerCase().split(/\s+/).filter(Boolean));
  return html("input", { type: "search", placeholder: label, "aria-label": label, oninput });
}

function hasAllWords(text, words) {
  const lowered = text.toLowerCase();
  return words.every((word) => lowered.includes(word));
}
