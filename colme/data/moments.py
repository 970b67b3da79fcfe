"""What moment a text or a number names, in files and in live input alike."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from colme.data.cells import fitting_marks
from colme.protocol.limits import MAX_SECONDS
from colme.system.textfile import quoted

DATE_ORDERS = ("day-first", "month-first", "year-first")
KINDS = ("a time of day", "a time of day", "a date", "a date with a time zone")
EPOCH_SECONDS = (1e8, 7e9)
"""From 1973 to 2191. Smaller numbers count from some other start."""
SHEET_DAYS = (25_569, 73_051)
"""From 1970 to 2100, as a spreadsheet counts."""

# These patterns serve both re and Arrow.
COMPACT = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-2]\d|3[01])(?:[T_ ]?(\d\d)(\d\d)(\d\d)?(Z)?)?$"
REWRITES = (
    (COMPACT, r"\1-\2-\3 \4:\5:\6\7"),
    (r" ::$|:$", ""),
    (r"([./-]\d+ \d\d?)\.(\d\d)\.(\d\d)$", r"\1:\2:\3"),
    (r"^(.*) (\d\d?:\d\d.*) (\d{4})$", r"\1 \3 \2"),  # The `date` command's
    (r"/(\d{4}):", r"/\1 "),  # A web server's
)
PARTS = r"(?s)^(?P<date>.*?)(?: at)?[\sTt,_]*(?P<clock>\d\d?:\d\d.*)?$"

_CLOCK = re.compile(
    r"(?i)(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?(?:([ap])\.?m\b\.?)? ?(?:(?:utc|gmt)(?= ?[+-]))?"
    r"(?: ?([+-])(\d\d?):?(\d\d)?)?"
    r"(?: ?[\[(]?([a-z][\w/ +-]*)[\])]?| [+-]\d+)?(?: m=\S+)?"
)
_NUMBER = re.compile(r"-?\d+([.,]\d*)?([eE]\+?\d+)?")
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ](?!24)\d\d:\d\d:[0-5][\d.]+(Z|[+-][\d:]+)?")
_THREE_NUMBERS = re.compile(r"(\d\d?)[-/., ]+(\d\d?)[-/., ]+\d{1,4}\.?")
# By hours from UTC. Those of America are RFC 5322's.
_ZONE_LETTERS = (
    *((-10, "HST"), (-9, "AKST"), (-8, "PST AKDT"), (-7, "MST PDT"), (-6, "CST MDT")),
    *((-5, "EST CDT"), (-4, "EDT"), (-3, "ADT BRT"), (0, "Z UTC GMT WET")),
    *((1, "CET MEZ BST WEST WAT"), (2, "CEST MESZ EET SAST CAT"), (3, "EEST MSK EAT")),
    *((8, "AWST HKT SGT"), (9, "JST KST"), (9.5, "ACST"), (10, "AEST"), (10.5, "ACDT")),
    *((11, "AEDT"), (12, "NZST"), (13, "NZDT")),
)
_ZONES = {n: timezone(timedelta(hours=h)) for h, names in _ZONE_LETTERS for n in names.split()}
_OTHER_LETTERS = re.compile("[A-Z]{2,4}T|WIB|WITA")
"""Several zones may share one, such as IST, so they tell only that the time is local."""


class Moment(NamedTuple):
    seconds: float
    """Since 1970. A time with no zone is read as if in UTC."""
    offset: float = math.nan
    """Seconds that its zone is ahead of UTC, if it has one."""
    has_seconds: bool = False
    """It is written to the second or finer."""


@cache
def _parser() -> Any:
    """A node that sees only ISO 8601 saves its memory."""
    from dateutil import parser

    class Centuries(parser.parserinfo):
        def convertyear(self, year: int, century_specified: bool = False) -> int:
            """As POSIX does, so that the result does not depend on today's date."""
            return year if century_specified or year > 99 else year + (2000 if year < 69 else 1900)

    return parser.parser(Centuries())


def _date(text: str, **hints: Any) -> datetime:
    try:
        day = datetime.fromisoformat(text)
    except ValueError:
        day = _parser().parse(text, datetime(1, 1, 1), ignoretz=True, **hints)
    return day.replace(tzinfo=day.tzinfo or UTC)


@lru_cache(256)
def day_of(text: str, order: str) -> float:
    """Its start in seconds; NaN if it is no date in that order."""
    text = re.sub(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +", "", text)
    text = re.sub(r"^(\d\d)(\d\d)(\d\d)$", r"\1/\2/\3", text)
    with suppress(ValueError, ArithmeticError):
        if not (numbers := _THREE_NUMBERS.fullmatch(text)):
            day = _date(re.sub(r"\.(\d{4})$", r" \1", text) or "1970-01-01")
            return day.timestamp() if day.year > 1 else math.nan
        # dateutil takes the order as a hint, and tries another if that fails.
        day = _date(text, dayfirst=order == "day-first", yearfirst=order == "year-first")
        starts = (day.day, day.month), (day.month, day.day), (day.year % 100, day.month)
        if (int(numbers[1]), int(numbers[2])) == starts[DATE_ORDERS.index(order)]:
            return day.timestamp() if order != "year-first" or len(text) < 10 else math.nan
    return math.nan


def clock_of(text: str) -> tuple[float, tzinfo | None]:
    """Seconds after midnight, or NaN, and the zone. dateutil turns the sign of UTC+1 around."""
    if not (parts := _CLOCK.fullmatch(text or "00:00")):
        return math.nan, None
    hour, minute, second = (float(part.replace(",", ".")) for part in parts.groups("0")[:3])
    half, sign, hours, minutes, name = parts.groups("")[3:]
    hour = hour % 12 + 12 * (half in "pP") if half and hour <= 12 else hour
    seconds = 3600 * hour + 60 * minute + second
    with suppress(ValueError, KeyError, OSError):
        zone: tzinfo | None = None
        if sign:
            zone = timezone(timedelta(hours=int(sign + hours), minutes=int(f"{sign}0{minutes}")))
        elif name in _ZONES or (name and not _OTHER_LETTERS.fullmatch(name)):
            zone = ZoneInfo(name) if "/" in name else _ZONES[name.upper()]
        if minute < 60 and second < 61 and seconds < 86_401:
            return seconds, zone
    return math.nan, None


def offset_at(zone: tzinfo | None, local: float) -> float:
    """NaN with no zone."""
    with suppress(ValueError, OverflowError):
        if zone and (offset := zone.utcoffset(datetime.fromtimestamp(local, UTC))) is not None:
            return offset.total_seconds()
    return math.nan


def seconds_of(counts: Any, least: float, most: float, name: str = "") -> Any:
    """Counts show by their size whether they are of milli-, micro- or nanoseconds since 1970.

    In a column whose `name` says that it is a date, they may be a spreadsheet's days.
    """
    if SHEET_DAYS[0] <= least <= most < SHEET_DAYS[1] and re.search("(?i)(?<!up)dat[eu]", name):
        return ((counts - SHEET_DAYS[0]) * 86_400 + 0.5) // 1
    low, high = EPOCH_SECONDS
    return counts / next((ticks for ticks in (1e3, 1e6, 1e9) if low <= most / ticks < high), 1.0)


def _parts(text: str) -> tuple[str, str]:
    if len(text) > 100:
        return "", "?"
    for pattern, plain in REWRITES:
        text = re.sub(pattern, plain, text)
    parts = re.match(PARTS, text)
    return (parts["date"], parts["clock"] or "") if parts else ("", "?")


def kind_of_time(text: str) -> str | None:
    if fitting_marks(text) or not re.search(r"\d\D*+\d", text):
        return None
    if re.fullmatch(r"\d\d\.\d\d\.\d\d", text) and math.isnan(day_of(text, "day-first")):
        text = text.replace(".", ":")  # 06.00.00 is a time of day, and 14.03.25 a date.
    date, clock = _parts(text)
    seconds, zone = clock_of(clock)
    readable = any(math.isfinite(seconds + day_of(date, order)) for order in DATE_ORDERS)
    return KINDS[2 * bool(date) + bool(zone)] if readable else None


def moment_of(given: object, order: str = "auto") -> Moment | None:
    """None for a time with no date, or whose date needs an `order`. ValueError for no time."""
    text = given.isoformat() if isinstance(given, datetime) else str(given).strip()
    return next(iter(fits.values())) if len(fits := moments_of(text, order)) == 1 else None


@lru_cache(256)
def moments_of(text: str, order: str, name: str = "") -> Mapping[str, Moment]:
    """The different ones that it may name, by the order of its date, or "" if that is plain."""
    if _NUMBER.fullmatch(text) and not re.match(COMPACT, text):
        number = float(text.replace(",", "."))
        if abs(seconds := seconds_of(number, number, number, name)) < MAX_SECONDS:
            is_day = seconds > number and number.is_integer()
            return {"": Moment(seconds, has_seconds=not is_day)}
    elif _ISO.fullmatch(text):
        with suppress(ValueError):  # The most common form, many times as fast.
            ahead = (at := datetime.fromisoformat(text)).utcoffset()
            offset = math.nan if ahead is None else ahead.total_seconds()
            return {"": Moment(at.replace(tzinfo=at.tzinfo or UTC).timestamp(), offset, True)}
    elif re.search(r"\d\D*+\d", text):
        date, clock = _parts(text)
        seconds, zone = clock_of(clock)
        is_plain = not re.fullmatch(r"\D*\d\d?\W+\d\d?\W+\d+\W*|\d{6}", date)
        orders = DATE_ORDERS[: 1 if is_plain else 3] if order == "auto" else [order]
        fits = {}
        for each in orders:
            if math.isfinite(local := day_of(date, each) + seconds):
                offset, has_seconds = offset_at(zone, local), bool(re.match(r"\d+:\d\d:\d", clock))
                fits[each] = Moment(local - offset if zone else local, offset, has_seconds)
        if is_plain or len(fits) > 1 == len({moment.seconds for moment in fits.values()}):
            fits = dict(zip([""], fits.values(), strict=False))
        if fits:
            return fits if date else {}
    raise ValueError(f"{quoted(text)} is not a time; write it as 2024-01-31T09:30:00Z")
