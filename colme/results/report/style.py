"""One look for every picture, whatever the user's matplotlibrc says."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib.style
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.text import Text

INK = "#1f2933"
GREY = "#6b7580"
FAINT = "#e4e8ec"
# Okabe and Ito's, which colour-blind readers can tell apart, with their yellow made darker.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8a7b00", "#000000")
DOTS_PER_INCH = 160
# Each metric has pictures of its own, which are slow to draw.
MOST_METRICS = 4

STYLE: dict[Any, Any] = {
    "font.size": 10,
    "text.color": INK,
    "text.parse_math": False,  # A $ in a user's name is a $.
    "axes.edgecolor": GREY,
    "axes.labelcolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "grid.color": FAINT,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "ytick.left": False,
    "lines.linewidth": 1.8,
    "lines.markersize": 4,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "colme",
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
}
# Without a date, the same runs give the same bytes.
METADATA: dict[str, dict[str, None]] = {
    "svg": dict.fromkeys(("Date", "Creator", "Format", "Type")),
    "pdf": {"CreationDate": None},
}


@contextlib.contextmanager
def styled(changes: dict[Any, Any] | None = None) -> Iterator[None]:
    with matplotlib.style.context(["default", STYLE, changes or {}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def for_print(font_size: float) -> dict[Any, Any]:
    """Black text of one size, with lines and gaps in proportion to it."""
    return {
        "font.size": font_size,
        **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), "black"),
        "lines.linewidth": 0.14 * font_size,
        "lines.markersize": 0.45 * font_size,
        **dict.fromkeys(("axes.linewidth", "grid.linewidth", "xtick.major.width"), font_size / 16),
        **dict.fromkeys(("axes.labelpad", "xtick.major.size", "xtick.major.pad"), font_size / 4),
        "ytick.major.pad": 0,
        "legend.borderpad": 0.1,
        "legend.borderaxespad": 0.2,
        "legend.columnspacing": 1.2,
        "legend.handletextpad": 0.5,
        "legend.labelspacing": 0.25,
    }


def printable(text: str) -> str:
    """SVG has no way to write a control character."""
    return "".join(character if character.isprintable() else " " for character in text)


def missing_glyphs(figure: Figure) -> str:
    """The characters that would be drawn as boxes."""
    known = get_font(findfont(FontProperties())).get_charmap()
    written = "".join(text.get_text() for text in figure.findobj(Text))
    return "".join(c for c in dict.fromkeys(written) if ord(c) not in known and not c.isspace())


def colours(count: int) -> list[str]:
    if count <= len(PALETTE):
        return list(PALETTE[:count])
    if count <= (pairs := colormaps["tab20"]).N:
        dark_first = [*range(0, pairs.N, 2), *range(1, pairs.N, 2)]
        return [to_hex(pairs(place)) for place in dark_first[:count]]
    return [to_hex(colormaps["turbo"](0.05 + 0.9 * n / (count - 1))) for n in range(count)]


def render(figure: Figure, kind: str, dots_per_inch: int | None = None) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(
        buffer, format=kind, dpi=dots_per_inch or DOTS_PER_INCH, metadata=METADATA.get(kind)
    )
    return buffer.getvalue()
