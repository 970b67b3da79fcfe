"""A user's own graph, as a list of links."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from colme.data.cells import did_you_mean, listing, name_of
from colme.data.collecting import Numbering
from colme.protocol import limits
from colme.protocol.arrays import Ints, pair_keys
from colme.protocol.errors import InputError
from colme.settings.table import TableSettings
from colme.system.textfile import quoted

HEADERS = (("a", "b"), ("source", "target"), ("from", "to"))


def load_edges(path: Path, names: Sequence[str] | None) -> tuple[list[str], Ints]:
    """The agents (`names`, or else by first appearance) and their distinct links, with a < b."""
    # Only a run that reads a table loads Arrow.
    from colme.data.folders import read_table
    from colme.data.samples import agents_in

    table = read_table(path, HEADERS, TableSettings())
    found = ([at for at in map(table.find, header) if at is not None] for header in HEADERS)
    if not (columns := next((pair for pair in found if len(pair) == 2), None)):
        raise InputError(
            f"{table.place()}: an edge list starts with the header a,b, not "
            f"{listing(table.header)}. Add that line."
        )
    if names is not None and table.header[columns[0]] not in names:  # Agents may be called a and b.
        table.drop(table.rows_like(table.header))
    if len(table.lines) > limits.MAX_DIRECTED_LINKS:
        raise InputError(f"{path} is over the limit of {limits.MAX_DIRECTED_LINKS:,} rows.")
    numbering = Numbering((name, number) for number, name in enumerate(names or ()))
    pairs = agents_in(numbering, table, columns).astype(np.int64).reshape(-1, 2)
    bad = (pairs < 0) & [True, False]  # With an empty b, a has no link.
    bad[:, 1] |= pairs[:, 0] == pairs[:, 1]
    bad |= pairs >= len(numbering if names is None else names)
    if bad.any():
        row, end = np.argwhere(bad)[0]
        problem = _problem(int(pairs[row, end]), list(numbering), names)
        raise InputError(f"{table.place(row, columns[end])}: {problem}")
    for line, row in table.preamble:
        if sum(map(bool, row)) > 1 and any(name_of(cell) in numbering for cell in row):
            raise InputError(
                f"{path}, {table.unit} {line} looks like a link. Put the header a,b above it."
            )
    if not len(pairs):
        raise InputError(f"{path} has no links. Add a row for each below the header.")
    links = pairs[pairs[:, 1] >= 0]
    distinct = np.unique(pair_keys(links.min(axis=1), links.max(axis=1)))
    return list(numbering), np.stack([distinct >> 32, distinct & 0xFFFFFFFF], axis=1)


def _problem(agent: int, seen: list[str], names: Sequence[str] | None) -> str:
    if agent < 0:
        return "the agent is missing. For an agent with no link, leave only b empty."
    if names is not None and agent >= len(names):
        return (
            f"no agent is called {quoted(seen[agent])}.{did_you_mean(seen[agent], names)} "
            f"The agents are {listing(names)}."
        )
    return f"{quoted(seen[agent])} is linked to itself. Remove the row."
