"""What a reading measures, in which unit and with what weight, in files and live input alike."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import Any

from colme.data.cells import MISSING, TIME_NAME, fitting_marks, matches, name_key
from colme.protocol.limits import MAX_NAME_CHARS

WEIGHTS = {
    "trials": "the successes must be from 0 to the number of trials",
    "exposure": "the exposure must be above 0, and the count of events at least 0",
    "error": "the standard error must be at least 0",
}

# These match the `words_of` a name.
_QUANTITY = re.compile(
    r"field|measure(ment)?|n|element|(test|series) name"
    r"|(.* )?(metric|parameter|param|variable|quantity|measurand|pollutant"
    r"|analyte|characteristic|determinand|indicator|substance|messgröße|compound|constituent"
    r"|(value|measurement|measure|reading|observation) (type|name))( name| code| label)?"
)
_UNIT = re.compile(
    r"u|(.* )?(units?|uom|\w*einheit|unité|unidad|unità|eenheid)( of measure(ment)?| name| code)?"
    r"|(temp|measure|result|value)units?"
)
_BASE = (
    r"[nuµμmcdk]?([gmsVASlLN]|mol|Ah|Sv)[23²³]?|[mhkMG]?([WJΩ]|Wh|VA|Hz|Pa|bar|cal|Bq)|[kMG]i?B(ps)?"
    r"|[°º]?[CFK]|%(RH)?|pp[mbt]|psi|atm|(mm|in)Hg|mph|kph|kn|kt|ft|in|mi|lbs?|oz|gal|min|h|rpm"
    r"|dB[Am]?|lx|Cel|BTU|USD|EUR|GBP|JPY|CHF|CNY|INR|CAD|AUD|(?i:deg(rees?)? ?[CF]|percent|lux"
    r"|(degrees? )?(celsius|fahrenheit|kelvin)|k?wh?|knots|feet|inches|miles|pounds|gallons"
    r"|(micro|milli|centi|kilo|mega)?(watt|volt|amp|ampere|gram|met(er|re)|lit(er|re)|pascal)s?)"
)
_SYMBOL = re.compile(rf"({_BASE})(/({_BASE}))?")
_MEASURED = re.compile(
    r"(?i)(\w+[ _-])?(temp(erature)?|hum(idity)?|pressure|voltage|current|power|energy|moisture"
    r"|illuminance|battery|speed|co2|no2|o3|so2|pm ?(1|10|2[._]?5))"
)
_VALUE = re.compile(r"v|(.* )?(value|val|state|result|measure(ment)?|reading|conc(entration)?)")
_NAME = re.compile(
    r"(.* )?(id|[ug]uid|eui|name|serial|mac|address|model|version|channel|tags|firmware|label)"
    r"|(sensor|device|station|node|host|site|room|serial)( no| nr| number)?|location|fw|sn"
)
_OWN_TIME = re.compile(r"(time|date|datetime|timestamp|ts|datum|zeit)(utc|local)?|lastchanged")
_TIME = re.compile(r"(.* )?(time\w*|date\w*|ts|dt|epoch|at|seen|created|updated?|utc)( .*)?")


@lru_cache(4096)
def words_of(name: str) -> str:
    """TempUnit and temp_unit are "temp unit"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def is_label(name: str) -> bool:
    """Prometheus's labels tell series apart even if they are numbers."""
    return name.startswith("metric.")


@lru_cache(4096)
def names_quantity(name: str) -> bool:
    """Whether a column of this name says what each row measures."""
    return is_label(name) or bool(_QUANTITY.fullmatch(words_of(name)))


@lru_cache(4096)
def names_unit(name: str) -> bool:
    return bool(_UNIT.fullmatch(words_of(name)))


@lru_cache(4096)
def describes(name: str, text: str, value: str, is_alone: bool = False) -> str:
    """What a cell of the column `name` gives of the column `value`: "unit", "quantity" or "".

    `is_alone` says that there is no other column that it could be about.
    """
    is_coded = is_label(name) or words_of(name).endswith(" code")
    if len(text) > MAX_NAME_CHARS or text.lower() in MISSING:
        return ""
    if fitting_marks(text) and not is_coded:
        return ""
    if names_unit(name):
        # temp_unit is about the temperature alone, and business_unit about nothing.
        about = re.findall(r"\w+(?= ?(?:unit|uom))", words_of(name))[-1:]
        is_own = not about or _VALUE.fullmatch(about[0]) or about[0][:4] in words_of(value)
        return "unit" if is_own or (is_value(value) and is_unit(text)) else ""
    if names_quantity(name):
        return "quantity"
    # Other single letters may as well be grades or flags.
    if is_unit(text) and (text[1:] or text in ("CFK" if "temp" in value.lower() else "W%")):
        return "unit" if is_value(value) or (is_alone and not _NAME.fullmatch(name)) else ""
    return "quantity" if is_value(value) and _MEASURED.fullmatch(text) else ""


def value_names(names: Sequence[str], numeric: Sequence[str]) -> list[str]:
    """Where the samples may be, in a table whose rows say what they measure."""
    plain = [names[at] for name in ("value", "v") for at in matches(name, names)][:1]
    return plain or [n for n in names if n in numeric and is_value(n)]


def time_names(names: Iterable[str], value: str) -> list[str]:
    """Those that may hold the time of the column `value` with no --time-column; `time` first."""
    parent = value.rpartition(".")[0] + "."
    keys = {name: name_key(name.removeprefix(parent)) for name in names if name != value}
    own = (name for name, key in keys.items() if _OWN_TIME.fullmatch(key))
    return sorted(own, key=lambda name: keys[name] != "time")


def is_metric(name: str, number: float) -> bool:
    """Fields that hold a name or a time are none, but a response_time is one."""
    last = name.rpartition(".")[2]
    is_time = TIME_NAME.fullmatch(name_key(last)) or (
        number > 1e9 and _TIME.fullmatch(words_of(last))
    )
    return not (is_time or _NAME.fullmatch(words_of(last)) or re.search(r"\.\d+\.", name))


def is_value(name: str) -> bool:
    """Whether a column's name leaves open what it measures."""
    return bool(_VALUE.fullmatch(words_of(name)))


def is_unit(text: str) -> bool:
    return bool(_SYMBOL.fullmatch(text))


def spelling_of(text: str) -> str:
    """Equal for "kW" and "KW.", but not for mW and MW."""
    plain = unicodedata.normalize("NFKC", text).rstrip(".")
    return plain if plain in ("mW", "mWh", "mHz", "mPa") else plain.casefold()


def unit_in(name: str) -> str:
    """That of a column such as "Temp (°C)". One letter, as in "Room (A)", may be anything."""
    bracket = re.search(r"[(\[]([^()\[\]]+)[)\]]$", name)
    return bracket[1] if bracket and is_unit(bracket[1]) and bracket[1] not in "ACFJKV" else ""


def are_units(texts: Collection[str]) -> bool:
    """Whatever their column is called. Single letters may as well be grades or flags."""
    is_telling = any(len(text) > 1 for text in texts) or set(texts) == {"C", "F"}
    return is_telling and all(map(_SYMBOL.fullmatch, texts))


def is_possible(kind: str, value: Any, weight: Any) -> Any:
    """For numbers or arrays of them. A missing weight is not."""
    if kind == "trials":
        return (value >= 0) & (value <= weight)
    return (value >= 0) & (weight > 0) if kind == "exposure" else weight >= 0
