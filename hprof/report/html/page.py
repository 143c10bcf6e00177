"""Wraps a body into one file that needs nothing else, and may load nothing else."""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import hprof
from hprof.report.html import libraries
from hprof.report.html.markup import Content, Markup, tag

_ASSETS = Path(__file__).with_name("assets")

NO_CHARTS = (
    "The charts are left out, because npm could not be reached when this copy of hprof was built. "
    "To get them, install hprof again with npm on the PATH."
)


def page(
    title: str,
    links: Sequence[tuple[str, str]],
    body: Content,
    charts: Mapping[str, Any],
    further: Sequence[str] = (),
) -> str:
    """`links` are (anchor, text). `charts` holds each chart's data, under the name of its script.

    `further` names the scripts that need neither data nor a library.
    """
    used = libraries.LIBRARIES if charts else ()
    files = [(file, library.read(file)) for library in used for file in library.files]
    own = ["page.css", "page.js", *(f"{name}.js" for name in (*charts, *further))]
    files += [(name, (_ASSETS / name).read_text("utf-8")) for name in own]
    scripts = [text for name, text in files if name.endswith(".js")]
    styles = [text for name, text in files if name.endswith(".css")]
    # Escaped so, no name from the program can end the element or open a comment in it.
    data = json.dumps(charts, separators=(",", ":")).replace("<", "\\u003c")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        Markup(f'<meta http-equiv="Content-Security-Policy" content="{_policy(scripts)}">'),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("link", rel="icon", href="data:,"),
        tag("title", f"{title} · hprof"),
        (tag("style", Markup(text)) for text in styles),
    )
    menu = tag(
        "nav",
        tag("strong", "hprof"),
        (tag("a", text, href=f"#{anchor}") for anchor, text in links),
        tag("button", "Light / dark", id="theme", type="button"),
        aria_label="Sections",
    )
    everything = tag(
        "body",
        menu,
        tag("main", body),
        tag("footer", tag("p", f"Made by hprof {hprof.__version__}."), map(_licence, used)),
        tag("script", Markup(data), type="application/json", id="chart-data"),
        (tag("script", Markup(text)) for text in scripts),
    )
    return f"<!doctype html>\n{tag('html', head, everything, lang='en')}\n"


def _policy(scripts: Sequence[str]) -> str:
    digests = (base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in scripts)
    allowed = " ".join(f"'sha256-{digest}'" for digest in digests)
    return (
        f"default-src 'none'; base-uri 'none'; img-src data:; style-src 'unsafe-inline'; script-src {allowed}"
    )


def _licence(library: libraries.Library) -> Markup:
    lines = ([line, Markup("\n")] for line in library.read("LICENSE").expandtabs().splitlines())
    return tag("details", tag("summary", f"{library.name} {library.version}: licence"), tag("pre", lines))
