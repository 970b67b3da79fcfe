"""Saved rows under a new assignment: new series, forgotten ones, other settings, another run."""

from collections.abc import Mapping

import numpy as np

from colme.node.core.round.agents import Agents
from colme.protocol.arrays import Array, Ints, ids_from
from colme.protocol.control import Assignment
from colme.protocol.errors import UnfitError

Saved = Mapping[str, dict[str, Array]]

OWN = ("samples", "drift", "releases")
"""The groups of saved arrays that belong to the node. The others belong to its run."""
APART = {"agents", "engine", "tracking"}
"""Those that are not carried row by row."""
LISTED = ("screen.held",)
"""Arrays with any number of entries for a row, whose first column says which."""


class Move:
    """How the rows of one assignment become those of the next. A series keeps its name."""

    def __init__(self, before: Assignment, after: Assignment) -> None:
        old_ids, ids = ids_from(before.agents), ids_from(after.agents)
        forgotten = np.flatnonzero(np.isin(old_ids, after.forgotten))
        sources = _sources(before, after)
        self.rows: Ints = np.flatnonzero((sources >= 0) & ~np.isin(sources, forgotten))
        """The new rows that were there before."""
        self.sources: Ints = sources[self.rows]
        """Where each of them was."""
        self.forgotten: list[int] = forgotten.tolist()
        """The old rows whose samples are to go."""
        self.size, self._old_size = len(ids), len(old_ids)
        self._are_rows_kept = np.array_equal(self.sources, np.arange(self._old_size))
        self._are_rows_kept &= np.array_equal(self.sources, self.rows)
        """If so, carrying needs fewer copies, which are most of a large gateway's memory."""
        self.is_same_place = (before.run, before.node) == (after.run, after.node)
        """If so, the settings are the same too, and peers know the node as they did."""
        self.old_ids, self.new_ids = old_ids[self.sources], ids[self.rows]
        self._lost_ids = np.setdiff1d(old_ids, self.old_ids[self.old_ids == self.new_ids])

    def carry(self, old: Array, blank: Array | None = None, fill: float = 0) -> Array:
        """New rows come from `blank`, or else hold `fill`."""
        if self._are_rows_kept and self.size == self._old_size:
            return old
        shape = (self.size, *old.shape[1:])
        fits = blank is not None and blank.shape == shape
        new = blank.astype(old.dtype) if fits else np.full(shape, fill, old.dtype)  # type: ignore[union-attr]
        new[self.rows] = old if self._are_rows_kept else old[self.sources]
        return new

    def restore(self, agents: Agents, saved: Saved) -> None:
        """Give newly made agents what was saved of their series."""
        blank = agents.save()
        held, wanted = (rows["agents"]["estimate"].shape[1] for rows in (saved, blank))
        if held != wanted:
            # The coordinator checks this too, but the noise of --privacy must not rest on that.
            if len(self.rows):
                raise UnfitError(f"its --dimensions is {wanted}, and this node holds {held}")
            saved = blank | {"agents": saved["agents"]}
        # A model's state holds its sums of rows.
        kept = (*OWN, "algorithm") if agents.model else OWN
        groups = saved.keys() - APART if self.is_same_place else saved.keys() & kept
        carried = {
            group: {
                name: self._carried(name, old, blank.get(group, {}).get(name), group == "columns")
                for name, old in saved[group].items()
            }
            for group in groups
        }
        own = blank["agents"] | {"round": saved["agents"]["round"]}
        for name in ("estimate", "quiet") if self.is_same_place else ():
            own[name] = self.carry(saved["agents"][name], own[name])
        if self.is_same_place:
            links = saved["agents"]["links"]
            ends = np.stack((links["key"] >> 32, links["key"] & 0xFFFFFFFF))
            own["links"] = links[~np.isin(ends, self._lost_ids).any(axis=0)]
        agents.restore(carried | {"agents": own})

    def _carried(self, name: str, old: Array, blank: Array | None, is_shown: bool) -> Array:
        if name in LISTED:
            targets = np.full(self._old_size, -1)
            targets[self.sources] = self.rows
            entries = old.copy()
            entries[:, 0] = targets[old[:, 0].astype(np.int64)]
            kept: Array = entries[entries[:, 0] >= 0]
            return kept
        if old.shape[:1] != (self._old_size,):
            return old
        return self.carry(old, blank, np.nan if is_shown else 0)


def _sources(before: Assignment, after: Assignment) -> Ints:
    """For each new row, the old one of its name, or -1."""
    size = len(before.names)
    if (before.names, before.metrics) == (after.names[:size], after.metrics[:size]):
        return np.append(np.arange(size), np.full(len(after.names) - size, -1))
    places = {series: row for row, series in enumerate(before.series)}
    # A row goes to one place only, or a block of --privacy could be released from each copy.
    return np.array([places.pop(series, -1) for series in after.series], np.int64)
