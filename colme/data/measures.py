"""What a reading measures, in which unit and with what weight, in files and live input alike."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Any

WEIGHTS = {
    "trials": "the successes must be from 0 to the number of trials",
    "exposure": "the exposure must be above 0, and the count of events at least 0",
    "error": "the standard error must be at least 0",
}

# These match the `words_of` a name.
_QUANTITY = re.compile(
    r"field|measurement|n|(.* )?(metric|parameter|param|variable|quantity|measurand|pollutant"
    r"|analyte|characteristic|determinand|indicator|substance|messgröße"
    r"|(value|measurement|measure|reading|observation) (type|name))( name| code| label)?"
)
_UNIT = re.compile(
    r"u|(.* )?(units?|uom|einheit|unité|unidad|unità|eenheid)( of measure(ment)?| name| code)?"
    r"|(temp|measure|result|value)units?"
)
_SYMBOL = re.compile(
    r"[°º]?[CFK]|deg ?[CF]|(?i:celsius|fahrenheit|kelvin)|%|pp[mb]|[mkMG]?(Wh?|Hz)|[mk]?[VAJ]"
    r"|[hkM]?Pa|m?bar|psi|(mm|in)Hg|mph|kn|ft|in|mi|lbs?|oz|gal|m?s|min|h|[kMG]i?B"
    r"|([nuµμmck]?(g|m|mol|S)|m?[lL]|m[3³])(/(m[3³]|[dm]?[lL]|kg|cm|s|min|h))?"
)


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


def are_units(texts: Collection[str]) -> bool:
    """Whatever their column is called. Single letters may as well be grades or flags."""
    is_telling = any(len(text) > 1 for text in texts) or set(texts) == {"C", "F"}
    return is_telling and all(map(_SYMBOL.fullmatch, texts))


def is_possible(kind: str, value: Any, weight: Any) -> Any:
    """For numbers or arrays of them. A missing weight is not."""
    if kind == "trials":
        return (value >= 0) & (value <= weight)
    return (value >= 0) & (weight > 0) if kind == "exposure" else weight >= 0
