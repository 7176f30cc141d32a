"""HTML pages: each is one file that works offline, and in which a model's text stays text.

A page's template extends `base.html`, and fills its blocks: title, subtitle, style, content and script. Data for its
script is passed as `data`, and read there with `pageData()`.
"""

from __future__ import annotations

import html
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import terminal
from .printable import printable

if TYPE_CHECKING:
    from jinja2 import Environment

MAX_TITLE_PARTS = 3


def render_page(template: str, **context: Any) -> str:
    return _environment().get_template(template).render({"data": None, **context})


def model_title(path: Path, other: Path | None = None) -> str:
    """The shortest end of the path that says which model it is, beside `other`: pages get shared."""
    parts, others = _telling_parts(path), _telling_parts(other) if other else ()
    count = 1
    while count < min(len(parts), MAX_TITLE_PARTS) and (
        _is_generic(parts[-count]) or (parts != others and parts[-count:] == others[-count:])
    ):
        count += 1
    return "/".join(parts[-count:])


def _telling_parts(path: Path) -> tuple[str, ...]:
    path = path.resolve() if ".." in path.parts else path.absolute()
    return (path.parent if path.stem == "saved_model" and path.suffix else path).parts[1:]


def _is_generic(part: str) -> bool:
    return part.isdigit() or part == "saved_model"


def notebook_frame(page: str, height: int = 900) -> str:
    """The page in an iframe, for `_repr_html_`. The frame keeps its styles and script apart from the notebook's."""
    style = f"width: 100%; height: {height}px; border: 0"
    return f'<iframe title="regraft" sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe>'


@cache
def _environment() -> Environment:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters: dict[str, Any] = {"number": "{:,}".format, "size": terminal.size, "change": terminal.change}
    filters["rounded"] = terminal.count
    environment.filters.update(filters)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def _shown(value: object) -> object:
    return printable(value) if type(value) is str else value
