// What every page has around its sections.

function setSubject(text) {
  document.title = `opscope: ${text}`;
  fill(document.getElementById("subject"), { title: text }, [text]);
}

function addControl(control) {
  document.getElementById("controls").append(control);
}

function addThemeSwitch() {
  const root = document.documentElement;
  const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (root.dataset.theme ? root.dataset.theme === "dark" : systemIsDark.matches);
  addControl(button("◐", () => (root.dataset.theme = isDark() ? "light" : "dark"), {
    "aria-label": "Switch between light and dark",
    title: "Light or dark",
  }));
}

// Returns the empty section, which has a link in the header.
function addSection(id, name) {
  const section = html("section", { id, "aria-label": name, tabindex: -1, style: "outline: none" });
  // In a notebook's frame a plain link would load the notebook itself.
  const onclick = (event) => {
    event.preventDefault();
    section.focus({ preventScroll: true });
    section.scrollIntoView();
  };
  document.querySelector("nav").append(html("a", { href: `#${id}`, onclick }, name));
  document.querySelector("main").append(section);
  return section;
}
