"""HTML in which any plain string is text, so that forgetting to escape is not possible."""

import base64
import math
from collections.abc import Iterable, Mapping, Sequence

import htpy
from markupsafe import Markup

from colme.protocol.arrays import Array

__all__ = ["UNKNOWN", "Markup", "cell_text", "first_rows", "image", "joined", "table", "tag"]

UNKNOWN = "–"

joined = Markup().join


def tag(name: str, /, *children: str, **attributes: str) -> Markup:
    """A trailing underscore is dropped from an attribute's name, and others become hyphens."""
    element = getattr(htpy, name)(**attributes)
    return Markup(element[children] if children else element)


def image(svg: bytes, description: str) -> Markup:
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
    return tag("img", src=source, alt=description)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Markup:
    head = tag("thead", tag("tr", *(tag("th", title, scope="col") for title in header)))
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
    return tag("div", tag("table", head, body), class_="scroll")


def cell_text(value: object) -> str:
    if isinstance(value, float):
        return UNKNOWN if math.isnan(value) else f"{value:.6g}"
    return str(value)


def first_rows(columns: Mapping[str, Array], count: int) -> Markup:
    """Without the columns in which nothing is known."""
    known = {
        name: list(map(cell_text, column[:count].tolist()))
        for name, column in columns.items()
        if (column[:count] == column[:count]).any()
    }
    return table(list(known), zip(*known.values(), strict=True))
