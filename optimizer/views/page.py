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


def render_page(template: str, **context: Any) -> str:
    return _environment().get_template(template).render({"data": None, **context})


def notebook_frame(page: str, height: int = 900) -> str:
    """For `_repr_html_`. The frame keeps the page's styles and script apart from the notebook's."""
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
    environment.filters.update(filters)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def _shown(value: object) -> object:
    return printable(value) if type(value) is str else value
