"""How results appear in a notebook."""

from html import escape


class ShownAsText:
    """Shows its repr, with the first line as a heading. It has no script, and takes the notebook's colours."""

    def _repr_html_(self) -> str:
        heading, _, rest = repr(self).partition("\n")
        colour = "#d1453b" if getattr(self, "findings", None) else "#8b949e"
        body = escape(rest.strip("\n"))
        return (
            f'<div style="border-left:4px solid {colour};padding:2px 12px"><strong>{escape(heading)}</strong>'
            + (f'<pre style="margin:8px 0 0;overflow-x:auto;white-space:pre">{body}</pre>' if body else "")
            + "</div>"
        )


class Picture:
    """A graph, as the text of an SVG file in `svg`."""

    def __init__(self, svg: str) -> None:
        self.svg = svg

    def __repr__(self) -> str:
        return "<a picture of a graph: a notebook shows it, and `svg` is its text>"

    def _repr_svg_(self) -> str:
        return self.svg[self.svg.index("<svg") :]


def framed(page: str) -> str:
    """A whole page, which can touch neither the notebook's styles nor its scripts."""
    return (
        '<iframe title="opscope report" sandbox="allow-scripts" '
        f'style="width:100%;height:760px;border:1px solid #8b949e;resize:vertical" srcdoc="{escape(page)}"></iframe>'
    )
