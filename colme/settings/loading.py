"""The one way to load settings: a file, then overrides, checked against a pydantic model."""

import difflib
import json
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from colme.protocol.errors import InputError
from colme.protocol.values import flag_for
from colme.system.textfile import quoted, read_text

M = TypeVar("M", bound=BaseModel)
Keys = tuple[str | int, ...]
"""The way to a value, through tables and lists."""

MAX_REPORTED_ERRORS = 10
SUMMARY_FORMAT = 1

_TOML_PLACE = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)")
_TOML_TABLE = re.compile(r"\s*(\[\[?)\s*([\w .\"'-]+?)\s*\]\]?\s*(#.*)?$")
_TOML_KEY = re.compile(r"\s*([\w.\"'-][\w .\"'-]*)=")
_TOML_REMEDIES = (
    (r"[\u201c\u201d\u201e\u2018\u2019«»]", 'Replace the curly quotes with straight ones (").'),
    (r"[\u00a0\u200b\u202f\ufeff]", "Retype the line: it holds an invisible or no-break space."),
    (r"[−–]", "Replace the long dash with a plain minus sign (-)."),
    (r'"[^"]*\\', "Put a path with backslashes in single quotes, or use forward slashes."),
    (r"^\s*```", "Remove the code fence."),
    (r"^\s*(;|//)", "Start a comment with #."),
    (r"=\s*-?\d+,\d", "Write decimals with a point (0.5), and lists in brackets ([0, 1])."),
    (r"=\s*-?\.\d", "Write a zero before the point, as in 0.5."),
    (r"=\s*(True|TRUE|False|FALSE|[Yy]es|[Nn]o)\s*$", "Write true or false, in lower case."),
    (r"=\s*(#.*)?$", "Give a value, or remove the line."),
    (r"=\s*[A-Za-z./~]", 'Put text in quotes, as in key = "text".'),
    (r"", "Write each setting once, as key = value, with no spaces in the key."),
)
_EXPECTED = {
    "int": "a whole number",
    "float": "a number",
    "finite": "a finite number",
    "bool": "true or false",
    "string": "text in quotes",
    "path": "a path in quotes",
    "list": "a list in brackets",
    "tuple": "a list in brackets",
    "dict": "a table",
    "model": "a table",
}


def load_options(
    model: type[M], path: Path | None, overrides: Mapping[str, Any], *, flags: bool = True
) -> M:
    """Read a TOML file or a run's summary.json, if any, and let `overrides` win.

    Errors name an override as a flag, or with `flags=False` as a keyword.
    """
    text = "" if path is None else read_text(path)
    values = {} if path is None else _tidy(_parse(path, text), [model], path)
    given = _tidy(overrides, [model], None)
    values |= given
    try:
        return model.model_validate(values)
    except ValidationError as error:
        origin = _Origin(path, text, frozenset(given), flags)
        raise InputError(_explain(error, model, values, origin)) from None


def _parse(path: Path, text: str) -> Mapping[str, Any]:
    try:
        return _parse_summary(path, text) if text.lstrip().startswith("{") else tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        lines = text.rstrip().split("\n")
        place = _TOML_PLACE.search(str(error))
        number = min(int(place[1]), len(lines)) if place and place[1] else len(lines)
        line = lines[number - 1]
        cause = _TOML_PLACE.sub("", str(error))
        if cause.startswith(("Cannot overwrite", "Cannot declare")):
            remedy = "It is set twice; keep one."
        else:
            remedy = next(text for sign, text in _TOML_REMEDIES if re.search(sign, line))
        raise InputError(
            f"{path}, line {number}: {quoted(line.strip())} is not valid TOML ({cause}). {remedy}"
        ) from None
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    except InputError:
        raise
    except (RecursionError, ValueError):
        raise InputError(f"{path} holds a value too long or too deeply nested to read.") from None


def _parse_summary(path: Path, text: str) -> Mapping[str, Any]:
    summary = json.loads(text)
    settings = summary.get("settings")
    if not isinstance(settings, dict):
        raise InputError(f"{path} has no settings. Give a TOML file or a run's summary.json.")
    version = summary.get("format")
    if isinstance(version, int) and version > SUMMARY_FORMAT:
        raise InputError(f"{path} has format {version}, from a newer colme. Upgrade to read it.")
    # A repeat must not replace the results that it came from.
    return {key: value for key, value in settings.items() if key not in ("out", "overwrite")}


def _field_name(key: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key.strip().strip("-"))
    return re.sub(r"[-\s]+", "_", words).lower()


def _types_in(annotation: Any) -> Iterator[Any]:
    yield get_origin(annotation) or annotation
    for argument in get_args(annotation):
        yield from _types_in(argument)


def _fields(types: Iterable[Any]) -> dict[str, list[Any]]:
    """The types that occur in each field of the models among `types`."""
    fields: dict[str, list[Any]] = {}
    for model in types:
        if isinstance(model, type) and issubclass(model, BaseModel):
            for name, field in model.model_fields.items():
                fields.setdefault(field.alias or name, []).extend(_types_in(field.annotation))
    return fields


def _tidy(value: Any, types: list[Any], file: Path | None, key: str = "") -> Any:
    """Spell keys as the model does, and anchor paths at the file that names them."""
    if isinstance(value, list):
        return [_tidy(item, types, file, key) for item in value]
    if isinstance(value, str) and (Path in types or (key == "plugin" and value.endswith(".py"))):
        if not value.strip():
            return value
        path = Path(value) if not value.startswith("~/") else Path.home() / value[2:]
        return str(file.absolute().parent / path if file else path)
    if not isinstance(value, Mapping):
        return value
    if dict in types or Mapping in types:
        inner = [kind for kind in types if kind not in (dict, Mapping)]
        return {name: _tidy(item, inner, file) for name, item in value.items()}
    fields = _fields(types)
    tidied: dict[str, Any] = {}
    for written, item in value.items():
        name = _field_name(str(written))
        name = name if name in fields else written
        if name in tidied:
            raise InputError(f"{f'{file}: ' if file else ''}{name} is set twice; keep one.")
        tidied[name] = _tidy(item, fields.get(name, []), file, name)
    return tidied


@dataclass(frozen=True)
class _Origin:
    """Where each value came from."""

    path: Path | None
    text: str
    overridden: frozenset[str]
    flags: bool

    def spell(self, keys: Keys, name: str) -> str:
        """A key's name as the user would write it in the place of `keys`."""
        is_flag = self.flags and len(keys) == 1 and not self._in_file(keys)
        return flag_for(name) if is_flag else name

    def place(self, keys: Keys) -> str:
        """The start of a message about `keys`."""
        if not self._in_file(keys):
            return ""
        wanted = tuple(_field_name(key) if isinstance(key, str) else key for key in keys)
        lines = dict(_key_lines(self.text))
        for length in range(len(wanted), 0, -1):
            if line := lines.get(wanted[:length]):
                return f"{self.path}, line {line}: "
        return f"{self.path}: "

    def _in_file(self, keys: Keys) -> bool:
        return self.path is not None and not (keys and keys[0] in self.overridden)


def _key_lines(text: str) -> Iterator[tuple[Keys, int]]:
    """The line of each key and table, which tomllib does not keep."""

    def split(dotted: str) -> Keys:
        return tuple(_field_name(part.strip(" \"'")) for part in dotted.split("."))

    table: Keys = ()
    last_index: dict[Keys, int] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if header := _TOML_TABLE.match(line):
            table = ()
            names = split(header[2])
            for depth, name in enumerate(names, 1):
                table += (name,)
                if depth == len(names) and header[1] == "[[":
                    last_index[table] = last_index.get(table, -1) + 1
                    if not last_index[table]:
                        yield table, number
                if table in last_index:
                    table += (last_index[table],)
            yield table, number
        elif key := _TOML_KEY.match(line):
            yield table + split(key[1]), number


def _explain(error: ValidationError, model: type[BaseModel], values: Any, origin: _Origin) -> str:
    problems: dict[Keys, list[ErrorDetails]] = {}
    for detail in error.errors():
        problems.setdefault(_keys_of(detail, values), []).append(detail)
    # A list whose items are bad is also reported as too short, which would only mislead.
    parents = {keys[:length] for keys in problems for length in range(len(keys))}
    causes = [keys for keys in problems if keys not in parents][:MAX_REPORTED_ERRORS]
    return "\n".join(
        origin.place(keys) + _sentence(keys, problems[keys], model, origin) for keys in causes
    )


def _keys_of(detail: ErrorDetails, value: Any) -> Keys:
    """An error's location, without the labels that pydantic adds for the members of a union."""
    keys: Keys = ()
    for depth, key in enumerate(detail["loc"], 1):
        in_table = isinstance(value, Mapping) and key in value
        if in_table and depth < len(detail["loc"]):
            in_table = not any(isinstance(tag, str) and tag == key for tag in value.values())
        in_list = isinstance(value, list | tuple) and isinstance(key, int) and key < len(value)
        if in_table or in_list:
            keys += (key,)
            value = value[key]
        elif isinstance(key, int):
            keys += (key,)
    return keys + detail["loc"][-1:] if detail["type"] == "missing" else keys


def _sentence(
    keys: Keys, details: list[ErrorDetails], model: type[BaseModel], origin: _Origin
) -> str:
    first = details[0]
    names = tuple(key for key in keys if isinstance(key, str))
    name = origin.spell(names, ".".join(names)) if names else ""
    if first["type"] == "missing":
        return f"{name} is missing. Add it."
    if first["type"] == "extra_forbidden":
        return f"{name} is not a setting. {_suggestion(names, model, origin)}"
    if first["type"] in ("value_error", "assertion_error") and len(details) == 1:
        reason = first["msg"].partition(", ")[2].rstrip(".")
        return f"{name}{' ' if reason.startswith('must') else ': ' if name else ''}{reason}."
    expected = " or ".join(dict.fromkeys(_expectation(detail) for detail in details))
    value = first["input"]
    if first["type"] == "union_tag_invalid":
        value = first["ctx"]["tag"]
    shown = str(value).lower() if isinstance(value, bool) else quoted(value)
    shown = shown.strip("'") if isinstance(value, int | float) else shown
    close = _closest(str(value), re.findall(r"'([^']+)'", expected))
    hint = f" Did you mean '{close}'?" if close else ""
    return f"{name} must be {expected}, not {shown}.{hint}"


def _expectation(detail: ErrorDetails) -> str:
    kind, context = detail["type"], detail.get("ctx", {})
    if kind == "union_tag_invalid":
        return f"a table whose {context['discriminator']} is one of {context['expected_tags']}"
    if kind == "union_tag_not_found":
        return f"a table with {context['discriminator']}"
    if kind == "string_pattern_mismatch":
        return f"text that matches {context['pattern']}"
    for bound, words in (("min_length", "at least"), ("max_length", "at most")):
        if bound in context:
            shape = "text" if kind.startswith("string") else "a list"
            return f"{shape} of length {words} {context[bound]}"
    for bound, words in (("gt", "above"), ("ge", "at least"), ("lt", "below"), ("le", "at most")):
        if bound in context:
            limit = context[bound]
            return f"{words} {limit:g}" if isinstance(limit, float) else f"{words} {limit}"
    if kind.endswith(("_type", "_parsing", "_from_float", "_number")):
        return _EXPECTED.get(kind.partition("_")[0], "of another type")
    return re.sub(r"^(Input should be |Value error, (must be )?)", "", detail["msg"])


def _suggestion(names: tuple[str, ...], model: type[BaseModel], origin: _Origin) -> str:
    top = fields = _fields([model])
    for name in names[:-1]:
        fields = _fields(fields[name]) if name in fields else fields
    wrong = _field_name(names[-1])
    if len(names) > 1 and wrong in top:
        return f"Move {wrong} above the first [table]."
    if wrong in ("vary", "seeds", "plots") and wrong not in top and "algorithm" in top:
        return "It belongs to colme sweep." + " For one run, set seed." * (wrong == "seeds")
    if close := _closest(wrong, fields):
        return f"Did you mean {origin.spell(names, close)}?"
    return f"The settings are: {', '.join(origin.spell(names, name) for name in fields)}."


def _closest(word: str, choices: Iterable[str]) -> str | None:
    return next(iter(difflib.get_close_matches(word.lower(), list(choices), n=1)), None)
