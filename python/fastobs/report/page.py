"""A self-contained HTML page of text, tables and figures. All text is escaped."""

import base64
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from fastobs.files import PathLike, atomic_write
from fastobs.report.figures import save_figure

_TEMPLATE = Path(__file__).with_name("page.html.jinja")
_NUMERIC = re.compile(r"[-+−<]?\s?\d")


def _cell_text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if 1e-3 <= abs(value) < 1e4 else f"{value:.3g}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "" if value is None else str(value)


class Page:
    """Add the parts in reading order, then `save`. Writes report.html and figures/ in `folder`."""

    def __init__(self, title: str, folder: PathLike) -> None:
        self.title, self.folder = title, Path(folder)
        self._parts: list[dict[str, Any]] = []
        self._files: list[str] = []

    def heading(self, text: str, level: int = 2) -> None:
        """Headings of level 2 are listed in the contents."""
        self._parts.append({"kind": "heading", "text": text, "level": level})

    def text(self, text: str, *, warning: bool = False) -> None:
        """Paragraphs, between blank lines."""
        for paragraph in filter(str.strip, text.split("\n\n")):
            self._parts.append({"kind": "text", "text": paragraph, "warning": warning})

    def code(self, text: str, caption: str) -> None:
        """Text with its line breaks, folded under a caption."""
        self._parts.append({"kind": "code", "text": text, "caption": caption})

    def table(
        self,
        header: Sequence[str],
        rows: Iterable[Sequence[object]],
        caption: str = "",
        *,
        folded: bool = False,
    ) -> None:
        """Floats get four decimals, None is empty, and columns of numbers align right."""
        cells = [list(map(_cell_text, row)) for row in rows]
        numeric = [
            all(_NUMERIC.match(row[column]) for row in cells if row[column])
            for column in range(len(header))
        ]
        table = {"header": header, "rows": cells, "numeric": numeric, "folded": folded}
        self._parts.append({"kind": "table", "caption": caption, **table})

    def figure(self, name: str, figure: Figure, caption: str = "") -> None:
        """Show a figure, and save it as figures/NAME.png and .pdf, under a safe and unique name."""
        stem = wanted = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:80] or "figure"
        while f"{stem}.png" in self._files:
            stem = f"{wanted}-{len(self._files) // 2 + 1}" if stem == wanted else f"{stem}-"
        (self.folder / "figures").mkdir(exist_ok=True)
        png, pdf = (self.folder / "figures" / f"{stem}.{suffix}" for suffix in ("png", "pdf"))
        save_figure(figure, png, force=True)
        figure.set_layout_engine("none")  # laying it out is half the work, and is now done
        save_figure(figure, pdf, force=True)
        self._files += [png.name, pdf.name]
        image = {"data": base64.b64encode(png.read_bytes()).decode(), "stem": stem}
        width = round(96 * figure.get_figwidth())
        self._parts.append({"kind": "figure", "caption": caption, "width": width, **image})

    def save(self) -> Path:
        """Write the page, and remove the figures of an earlier page that this one lacks."""
        environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
        template = environment.from_string(_TEMPLATE.read_text(encoding="utf-8"))
        path = self.folder / "report.html"
        earlier = path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""
        with atomic_write(path, force=True) as partial:
            html = template.render(title=self.title, parts=self._parts)
            partial.write_text(html, encoding="utf-8", errors="backslashreplace")
        for stem in re.findall(r'<figure data-fastobs="([a-z0-9-]+)">', earlier):
            for name in {f"{stem}.png", f"{stem}.pdf"} - set(self._files):
                (self.folder / "figures" / name).unlink(missing_ok=True)
        return path
