"""The page as one response with no run data in it, so that it can also ask for the token."""

import base64
import functools
import hashlib
from importlib import resources
from pathlib import Path

from aiohttp import web
from xstatic.pkg import d3

SCRIPTS = ("common", "chart", "graph", "nodes", "agent", "series", "track", "main")


def page(status: int = 200) -> web.Response:
    text, policy = _assemble()
    headers = {
        "Content-Security-Policy": policy,
        "Cache-Control": "no-store",
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
    }
    return web.Response(status=status, text=text, content_type="text/html", headers=headers)


@functools.cache
def _assemble() -> tuple[str, str]:
    style, script = _read("style.css"), "\n".join(_read(f"{name}.js") for name in SCRIPTS)
    library = Path(d3.BASE_DIR, "d3.js").read_text(encoding="utf-8")
    text = _read("index.html").replace("<style></style>", f"<style>{style}</style>")
    text = text.replace('"module"></script>', f'"module">{script}</script>')
    text = text.replace("<script></script>", f"<script>{library}</script>")
    policy = (
        f"default-src 'none'; script-src {_digest(script)} {_digest(library)}; "
        f"style-src {_digest(style)}; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'"
    )
    return text, policy


def _read(name: str) -> str:
    return (resources.files(__package__) / "static" / name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
