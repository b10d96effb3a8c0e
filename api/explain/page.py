"""Puts views into one HTML page that needs nothing else."""

import json
from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from html import escape
from importlib.resources import files
from string import Template

from lanewise.explain.views import Exhibit


def page_of(views: Sequence[Exhibit], title: str | None = None, above: str = "") -> str:
    """Builds the page. `above` is HTML to put above the listings."""
    template, style, script = (
        (files("lanewise.explain") / f"page.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    return Template(template).substitute(
        title=escape(title or ", ".join(view.name for view in views)),
        style=style,
        above=above,
        # With no `<`, nothing in a user's text can end the element.
        data=json.dumps([view.data for view in views], separators=(",", ":")).replace(
            "<", "\\u003c"
        ),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


def framed(page: str, title: str) -> str:
    """Wraps `page` in an iframe, which keeps its styles and scripts apart from a notebook's."""
    return (
        f'<iframe title="{escape(title)}" sandbox="allow-scripts" srcdoc="{escape(page)}" '
        'style="width: 100%; height: 720px; border: 0; resize: vertical"></iframe>'
    )
