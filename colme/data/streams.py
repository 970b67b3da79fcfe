"""Users' samples as streams, from files or from Python objects."""

import logging
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from colme.data.cells import cell_of, listing, name_key, name_of
from colme.data.collecting import Collector, Streams
from colme.protocol import limits
from colme.protocol.arrays import Floats
from colme.protocol.errors import InputError
from colme.settings.experiment import Experiment
from colme.system.textfile import quoted
from colme.system.wording import counted

__all__ = ["Streams", "load_streams", "streams_from"]

log = logging.getLogger(__name__)

_SHAPES = "an array of agents by samples, a list or dict of streams, or a DataFrame"
_TABLE_SETTINGS = (
    "agent_column",
    "metric_column",
    "value_column",
    "time_column",
    "trials_column",
    "exposure_column",
    "error_column",
    "sheet",
    "encoding",
    "features",
    "cycle",
)


def load_streams(experiment: Experiment) -> Streams:
    """Read the file or folder that `experiment.data` names."""
    # Only a run that reads a table loads Arrow.
    from colme.data.features import with_features
    from colme.data.folders import tables_at
    from colme.data.samples import add_table
    from colme.data.table import NoValuesError

    if (path := experiment.data) is None:
        raise InputError("There is no data to read. Name a file or folder with --data.")
    collector = Collector(str(path), experiment)
    agent, times = experiment.agent_columns or ("agent",), experiment.time_columns
    values = (*(experiment.value_column or ("value",)), *experiment.metric_columns)
    wanted = [[*agent, *values, *times], [*agent, *values], [*agent, "value"]]
    wanted += filter(None, [[*experiment.agent_columns], [*values, *times], [*times]])
    read, lacking = [], {}
    try:
        for owner, table in tables_at(path, wanted, experiment, collector.notes):
            try:
                read.append(add_table(collector, table, owner))
            except NoValuesError as error:
                lacking[Path(table.name).name] = error
        if not read or (lacking and not experiment.value_column):
            raise next(iter(lacking.values()))
        if lacking:
            names = listing(list(lacking))
            collector.notes.append(
                f"{path}: skipped the files with no {quoted(values[0])}: {names}."
            )
        streams = with_features(collector, experiment)
    except MemoryError:
        raise InputError(f"{path} needs more memory than there is. Use a part of it.") from None
    rows, left_out, columns = zip(*read, strict=True)
    log.info(
        "Read %s and %s from %s of %s, with %s left out: %s.",
        *(_who(streams), counted(len(streams.values), "sample")),
        *(counted(sum(rows), "row"), path, counted(sum(left_out), "row"), columns[0]),
    )
    return streams


def _who(streams: Streams) -> str:
    if not streams.series:
        return counted(len(streams.names), "agent")
    agents, metrics = map(set, zip(*streams.series, strict=True))
    return f"{counted(len(agents), 'agent')}, {counted(len(metrics), 'metric')}"


def streams_from(data: object, experiment: Experiment) -> Streams:
    """Take an array of agents by samples (by coordinates), streams, or a DataFrame."""
    if isinstance(data, str | Path):
        return load_streams(experiment.model_copy(update={"data": Path(data)}))
    collector = Collector("data", experiment)
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame):
        try:
            return _frame_streams(collector, data, experiment)
        except InputError as error:
            raise InputError(_with_keywords(str(error))) from None
    for setting in _TABLE_SETTINGS:
        if getattr(experiment, setting):
            raise InputError(f"{setting} is for files and DataFrames. Leave it out.")
    named: Iterable[tuple[object, object]]
    if isinstance(data, Mapping) or (pandas and isinstance(data, pandas.Series)):
        named = data.items()
    elif isinstance(data, Iterable) and getattr(data, "ndim", None) != 0:
        named = enumerate(data)
    else:
        raise InputError(f"data must be {_SHAPES}, not {type(data).__name__}.")
    widths = set()
    for key, samples in named:
        name = name_of(cell_of(key))
        values = _stream(name, samples)
        agent = collector.numbering.add_new(name, "data")
        if len(values):
            widths.add(values.shape[1])
            collector.add(np.full(len(values), agent, np.int32), values)
        if len(widths) > 1:
            raise InputError(f"data, agent {quoted(name)}: give all agents as many coordinates.")
    if not widths:
        raise InputError(f"data has no samples. Give {_SHAPES}.")
    (width,) = widths
    collector.columns = ["value"] if width == 1 else [f"value_{i + 1}" for i in range(width)]
    return collector.streams()


def _frame_streams(collector: Collector, frame: Any, experiment: Experiment) -> Streams:
    from colme.data.features import with_features
    from colme.data.formats import typed_table
    from colme.data.samples import add_table

    named = (*experiment.agent_columns, *experiment.metric_columns, *experiment.time_columns)
    wanted = {"agent", *map(name_key, named)}
    if isinstance(frame.index, sys.modules["pandas"].DatetimeIndex) and not experiment.time_columns:
        frame, wanted = frame.rename_axis("timestamp"), {*wanted, "timestamp"}
    levels = [name for name in frame.index.names if name_key(str(name)) in wanted]
    levels = [name for name in levels if name is not None and name not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    add_table(collector, typed_table("data", list(frame.items()), experiment))
    streams = with_features(collector, experiment)
    streams.notes[:] = map(_with_keywords, streams.notes)
    return streams


def _with_keywords(message: str) -> str:
    """Spell the flags in a message as the Python API's keywords."""
    message = re.sub(
        r"--(layout|decimal|date-order) (wide|long|point|comma|\w+-first)", r"--\1='\2'", message
    )
    return re.sub(r"--([a-z-]+)", lambda flag: flag[1].replace("-", "_"), message)


def _stream(name: str, samples: Any) -> Floats:
    place = f"data, agent {quoted(name)}"
    try:
        if hasattr(samples, "to_numpy") and hasattr(samples, "isna"):
            samples = samples.astype(object).where(samples.notna(), None).to_numpy()
        if np.asarray(samples).dtype.kind in "cmM":
            raise TypeError("complex numbers and times are not samples")
        if isinstance(samples, np.ma.MaskedArray):
            samples = np.ma.filled(samples.astype(np.float64), np.nan)
        values = np.asarray(samples, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{place}: the samples must be numbers ({error}).") from None
    if values.ndim not in (1, 2):
        raise InputError(f"{place} is not a list of samples. Give {_SHAPES}.")
    values = values[:, None] if values.ndim == 1 else values
    if not 1 <= values.shape[1] <= limits.MAX_DIMENSIONS:
        raise InputError(f"{place}: a sample must have 1 to {limits.MAX_DIMENSIONS} coordinates.")
    if (huge := (np.abs(values) > limits.MAX_SAMPLE).any(axis=1)).any():
        raise InputError(
            f"{place}, sample {huge.argmax()} is beyond the limit of ±{limits.MAX_SAMPLE:g}. "
            "Use NaN for a missing sample."
        )
    return values
