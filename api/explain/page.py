"""Puts views into one HTML page that needs nothing else."""

import json
from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from html import escape
from importlib.resources import files
from string import Template

from lanewise.explain.lexers import IR_KEYWORDS
from lanewise.explain.views import Exhibit
from lanewise.frontend.check.builtins import NAMES

_FILES = ("page.html", "page.css", "listing.js", "facts.js", "page.js")


def page_of(views: Sequence[Exhibit], title: str | None = None, above: str = "") -> str:
    """Builds the page. `above` is HTML to put above the listings."""
    folder = files("lanewise.explain")
    template, style, *scripts = ((folder / name).read_text("utf-8") for name in _FILES)
    script = "\n".join(['"use strict";', *scripts])
    words = {"irKeywords": IR_KEYWORDS, "builtIns": list(NAMES)}
    data = json.dumps({"views": [view.data for view in views], **words}, separators=(",", ":"))
    return Template(template).substitute(
        title=escape(title or ", ".join(view.name for view in views)),
        style=style,
        above=above,
        data=data.replace("<", "\\u003c"),  # so nothing in a user's text can end the element
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


def framed(page: str, title: str) -> str:
    """Wraps `page` in an iframe, which keeps its styles and scripts apart from a notebook's."""
    return (
        f'<iframe title="{escape(title)}" sandbox="allow-scripts allow-downloads" '
        f'srcdoc="{escape(page)}" '
        'style="width: 100%; height: 720px; border: 0; resize: vertical"></iframe>'
    )
