"""What one cell or name says, in files and in live input alike. Nodes import this."""

import difflib
import math
import re
import unicodedata
from array import array
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache

from colme.protocol import limits
from colme.system.textfile import quoted

MAX_LISTED = 8
TYPED = "\u2060"
"""Starts the text of a number that its format stored as one, so its decimal mark is known."""

MISSING = frozenset(
    {"", "-", "--", "---", "–", "—", ".", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "-nan"}
    | {"null", "\\n", "none", "nil", "missing", "unavailable", "unknown", "undefined", "no data"}
)
ANSWERS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "on": 1.0, "off": 0.0}

_TOTAL = r"(grand|sub|row)?\W*(totals?|sum|summe|gesamt|mean|average|avg|median)"
TOTAL = re.compile(rf"\W*{_TOTAL}\W*", re.IGNORECASE)
"""A whole cell that says so, even among agents' names."""
# "5 min" may be a time, so these count only as a whole cell.
_STATISTIC = r"min(imum)?|max(imum)?|count|n|sd|st(an)?d?(ard)?\W*dev(iation)?|std|var(iance)?"
SUMMARY_STAMP = re.compile(rf"\b{_TOTAL}\b|^\W*({_STATISTIC})\W*$", re.IGNORECASE)
"""Found in a cell where the row's time or number belongs, as in "Week 1 total"."""

# These match a column's `name_key`.
TIME_NAME = re.compile(
    r"(time|date|datetime|timestamp|epoch|elapsed|datum|zeit|fecha)(utc|local|m?s|sec|min|h)?"
    r"|year|month|week|day|hour|minute|seconds?|ts"
)
INDEX_NAME = re.compile(r"|index|indexlevel0|idx|unnamed0|row|record|round|step|sample|no|nr")

TYPE_OR_RATE = re.compile(r"\d+[sdn]|1/[^\W\d].*|10\^.*")
"""Under a header these are no numbers with units: 1/s, and the USGS's types such as 14n."""

AMBIGUOUS_NUMBER = (
    rf"^[^\d.,{TYPED}]*([1-9]\d?\d?[.,]\d\d\d|\d\d\d(,\d\d\d)+)(\s+\D.*|[^\d\s.,eE].*)?$"
)
"""1,234 is a fraction or thousands, and 118,118,117 may be a list. For re and for Arrow."""
CODED_NUMBER = r"^([+-]?0\d\d+|\+?9999+|\+\d{4}),\w(,|$)"
"""NOAA writes a value and its quality code as +0187,1."""
OTHER_MARK = {".": ",", ",": "."}
_UNIT_START = r"[a-zA-ZµμΩ°º%‰℃℉$€£¥/\u0410-\u044f\u3380-\u33df]|\ufffd[a-zA-Z]"
_UNIT = rf"({_UNIT_START})([^\d,;]|(?<=[msHO^])[23]){{0,15}}"
# Thousands come in threes, or the Indian way: 12,34,567.
_NUMBER = {
    mark: re.compile(
        rf"(?P<sign>[+-]?)(?P<currency>[$€£¥] ?)?"
        rf"(?P<digits>[1-9]\d?\d?(([{other}'\u2019\s]\d\d\d)+|(\{other}\d\d)+,\d\d\d)(\{mark}\d*)?"
        rf"|(\d+(\{mark}\d*)?|\{mark}\d+)([eE][+-]?\d+)?)\s*(?P<unit>{_UNIT})?"
    )
    for mark, other in OTHER_MARK.items()
}
PLAIN_NUMBER = re.compile(r"-?[0-9]{1,40}(\.[0-9]+)?")
_UNSIGNED = re.compile(r"-?[0-9A-Za-z.,°%]+( [A-Za-z°%]+)*")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_NUMBER_LIKE = re.compile(rf"{TYPED}.*|[+−-]?[\d.,]*\d([eE][+-]?\d+)?")


def cell_of(value: object) -> str:
    """A value from a format that has types."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return f"{TYPED}{value}" if isinstance(value, float | bool) else str(value)


def text_of(cell: str) -> str:
    return unicodedata.normalize("NFC", re.sub(f"[\ufeff\u200b{TYPED}]", "", cell).strip())


def name_of(cell: str) -> str:
    """An agent's name. Excel keeps the zeros of 007 as ="007"."""
    return " ".join(re.sub(r'^="(.*)"$', r"\1", text_of(cell)).split())


@lru_cache(4096)
def name_key(name: str) -> str:
    """A column's name without its case, accents, spaces and punctuation."""
    return _NOT_ALPHANUMERIC.sub("", unicodedata.normalize("NFKD", name).casefold())


def matches(name: str, names: Sequence[str]) -> list[int]:
    """Where `name` is: as written, or else however spelled, or else as a dotted path's end."""
    key, text = name_key(name), text_of(name)
    return (
        [at for at, other in enumerate(names) if other == text]
        or [at for at, other in enumerate(names) if key and name_key(other) == key]
        or [at for at, other in enumerate(names) if other.endswith(f".{text}")]
    )


def _signed(cell: str) -> str:
    """With a plain minus sign in front, where accountants write (2) or 2-."""
    if _UNSIGNED.fullmatch(cell):
        return cell
    text = text_of(cell).replace("−", "-").replace("\uff0d", "-").replace("\uff0e", ".")
    text = re.sub(r"^([$€£¥]) +", r"\1", text)
    text = re.sub(r"^([$€£¥] ?)?\(([$€£¥]? ?\d[^()]*)\)( ?[$€£¥%])?$", r"-\1\2\3", text)
    text = re.sub(r"^([$€£¥]) *-$|^- *([$€£¥])$", r"\g<1>0\2", text)  # Their zero.
    return re.sub(r"^([$€£¥] ?)-|^([$€£¥]?\d[\d.,]*)-(?= ?[$€£¥]?$)", r"-\1\2", text)


def number_of(cell: str, mark: str) -> tuple[float, str]:
    """A cell's number, NaN if it is missing, and its unit. Else ValueError."""
    text = _signed(cell)
    if text.lower() in MISSING:
        return math.nan, ""
    if cell.startswith(TYPED):
        text, mark = {"True": "1", "False": "0"}.get(text, text), "."
    if not (parts := _NUMBER[mark].fullmatch(text)):
        raise ValueError(f"{quoted(text)} is not a number")
    digits = re.sub(rf"[{OTHER_MARK[mark]}'\u2019\s]", "", parts["digits"]).replace(mark, ".")
    if float(digits) > limits.MAX_SAMPLE:
        raise ValueError(f"{quoted(text)} is beyond the limit of ±{limits.MAX_SAMPLE:g}")
    return float(parts["sign"] + digits), (parts["currency"] or parts["unit"] or "").strip()


def lone_number(text: str, decimal: str) -> tuple[float, str]:
    """As `number_of`, where no other cell can show the decimal mark."""
    if decimal != "comma" and PLAIN_NUMBER.fullmatch(text):
        return float(text), ""
    if decimal == "comma" and re.search(r"\.\d", text) and "," not in text:
        raise ValueError(f"{quoted(text)} has a point, and --decimal is comma")
    if decimal == "auto" and "," in text and re.match(f"{AMBIGUOUS_NUMBER}|{CODED_NUMBER}", text):
        raise ValueError(
            f"{quoted(text)} could be thousands or a list; name the mark with --decimal"
        )
    has_comma = decimal == "auto" and "," in text and fitting_marks(text) == [","]
    return number_of(text, "," if decimal == "comma" or has_comma else ".")


def fitting_marks(cell: str) -> list[str]:
    """The decimal marks with which a cell is a number; none if it is text."""
    text = _signed(cell)
    return [mark for mark in _NUMBER if cell.startswith(TYPED) or _NUMBER[mark].fullmatch(text)]


def numbers_among(words: Iterable[str]) -> list[float]:
    """Those of --missing, so that -200 also stands for -200,0."""
    numbers = []
    for word in words:
        with suppress(ValueError):  # One past the limit is still skipped as a word.
            numbers += [number_of(word, mark)[0] for mark in fitting_marks(word)[:1]]
    # A column of 32-bit floats has -999.9 as -999.9000244.
    return numbers + array("f", numbers).tolist()


def is_bare_number(cell: str) -> bool:
    return bool(_NUMBER_LIKE.fullmatch(cell.strip()))


def fuller_row(line: str, full: str) -> str:
    """Of two rows parted by spaces. ValueError if `line` lacks a cell before its last one."""
    if '"' in line or not any(map(is_bare_number, row := line.split())):
        return full
    if len(row) >= len(full.split()):
        return line
    gaps = [max(map(len, re.findall(" +", text.strip())), default=0) for text in (line, full)]
    next_cell_at = len(full) - len(full.split(None, len(row))[-1])
    if gaps[0] > 1 and (gaps[1] == 1 or len(line.rstrip()) > next_cell_at):
        raise ValueError("a cell is blank, and spaces do not show which column it is in")
    return full


def listing(names: Sequence[str]) -> str:
    more = f" and {len(names) - MAX_LISTED:,} more" if len(names) > MAX_LISTED else ""
    return ", ".join(map(quoted, names[:MAX_LISTED])) + more


def did_you_mean(name: str, choices: Sequence[str]) -> str:
    by_case = {choice.casefold(): choice for choice in choices[:10_000]}
    close = [choice for choice in by_case if choice.startswith(name.casefold())]
    close = close or difflib.get_close_matches(name.casefold(), list(by_case), n=1, cutoff=0.7)
    return f" Did you mean {quoted(by_case[close[0]])}?" if close else ""
