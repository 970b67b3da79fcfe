"""Setting glitches aside as samples come. The decisions depend on the samples' order alone."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from colme.estimate.screening.rule import Extent, contradicted, extent_of, is_far
from colme.protocol.arrays import Array, Bools, Floats, Ints

# So many far values in a row are a new level, and so many different ones are a part of the data.
PERSISTENT = 10
# The first samples check each other. Whatever they set aside is a minority, so it did not persist.
OPENING = 2 * PERSISTENT - 1
# Far values that are rarer than this stay glitches, however varied.
RARE = 1e-3
# A far value that comes once for every two that are kept is a state, not a fault.
COMMON = 0.5
FIRST_STRETCH = 128


class Kept(NamedTuple):
    """The next samples that count, oldest first."""

    values: Floats


class Restart(NamedTuple):
    """What was kept since the last restart is void: it was kept in error, or the level changed."""

    changed: bool


@dataclass
class Held:
    """A value that was set aside. As a decision, it has proved real, and counts after all."""

    value: Floats
    copies: int
    since: float
    """How many samples had been kept before its first copy; in a decision, how many after."""


Decision = Kept | Restart | Held


class Screen:
    """Watches K agents. With `restarts`, a new level starts an agent afresh."""

    def __init__(self, hosted: int, dimensions: int, *, restarts: bool) -> None:
        self._restarts = restarts
        shape = (hosted, dimensions)
        self._state: dict[str, Array] = {
            "low": np.full(shape, np.nan),
            "high": np.full(shape, np.nan),
            "samples": np.zeros(shape),
            "nonzero": np.zeros(shape),
            "opened": np.zeros(hosted, np.int64),
            "run": np.zeros(hosted, np.int64),
            # The opening samples, and after those the present run of far ones.
            "recent": np.full((hosted, OPENING, dimensions), np.nan),
            "set_aside": np.zeros(hosted),
        }
        self._held: dict[int, list[Held]] = {}

    @property
    def set_aside(self) -> Floats:
        return self._state["set_aside"]

    def _extent(self, agents: Ints | int) -> Extent:
        return Extent(*(self._state[name][agents] for name in Extent._fields))

    def keep_plain(self, agents: Ints, values: Floats) -> Bools:
        """Keep those of one sample each that raise no question. `take` must have the others."""
        state = self._state
        opening = state["opened"][agents] < OPENING
        plain: Bools = state["run"][agents] == 0
        inside = (values >= state["low"][agents]) & (values <= state["high"][agents])
        outside = ~np.all(inside, axis=1)
        if len(rows := np.flatnonzero(outside & ~opening)):
            plain[rows] &= ~is_far(values[rows], self._extent(agents[rows])).any(axis=1)
            plain[rows] &= ~np.isin(agents[rows], list(self._held))
        if len(rows := np.flatnonzero(opening)):
            new, places = agents[rows], state["opened"][agents[rows]]
            state["recent"][new, places] = values[rows]
            so_far = state["recent"][new, : places.max() + 2]
            unanimous = state["samples"][new, 0] == places
            plain[rows] = unanimous & ~contradicted(so_far).any(axis=1)
            state["opened"][new] += plain[rows]
        if not plain.all():
            agents, values, outside = agents[plain], values[plain], outside[plain]
        state["samples"][agents] += 1
        state["nonzero"][agents] += values != 0
        if outside.any():
            agents, values = agents[outside], values[outside]
            state["low"][agents] = np.fmin(state["low"][agents], values)
            state["high"][agents] = np.fmax(state["high"][agents], values)
        return plain

    def take(self, agent: int, values: Floats) -> list[Decision]:
        """Rule on any number of one agent's samples, oldest first."""
        decisions: list[Decision] = []
        stretch = FIRST_STRETCH
        while len(values):
            if room := OPENING - int(self._state["opened"][agent]):
                decisions += self._open(agent, values[:room])
                values = values[room:]
                continue
            far = True
            if self._state["run"][agent] and not is_far(values[0], self._extent(agent)).any():
                decisions += self._end_run(agent)
            if not self._state["run"][agent]:
                near, far = self._count_near(agent, values[:stretch])
                stretch = 2 * stretch if near == stretch else FIRST_STRETCH
                decisions += self._keep(agent, values[:near]) if near else ()
                values = values[near:]
            if far:
                decisions += self._extend_run(agent, values[0])
                values = values[1:]
        return decisions

    def _open(self, agent: int, values: Floats) -> Iterator[Decision]:
        state = self._state
        recent, before = state["recent"][agent], int(state["opened"][agent])
        state["opened"][agent] = after = before + len(values)
        recent[before:] = np.nan
        was_far = contradicted(recent)[:before]
        recent[before:after] = values
        far = contradicted(recent)[:after]
        state["set_aside"][agent] += far.sum() - was_far.sum()
        kept = extent_of(np.where(far[:, None], np.nan, recent[:after]))
        for name, part in kept._asdict().items():
            state[name][agent] = part
        if (far[:before] != was_far).any():
            yield Restart(changed=False)
            before = 0
        yield Kept(recent[before:after][~far[before:]])
        if after == OPENING:
            run = min(int(np.cumprod(far[::-1]).sum()), PERSISTENT - 1)
            self._hold(agent, recent[: after - run][far[: after - run]])
            state["run"][agent], recent[:run] = run, recent[after - run :].copy()

    def _count_near(self, agent: int, values: Floats) -> tuple[int, bool]:
        """How many leading samples can be kept at once, and whether a far one follows them."""
        start = self._extent(agent)
        earlier = Extent(
            np.fmin.accumulate(np.concatenate((start.low[None], values[:-1]))),
            np.fmax.accumulate(np.concatenate((start.high[None], values[:-1]))),
            start.samples + np.arange(len(values))[:, None],
            np.concatenate((start.nonzero[None], values[:-1] != 0)).cumsum(axis=0),
        )
        extremes = np.flatnonzero(((values < earlier.low) | (values > earlier.high)).any(axis=1))
        far = is_far(values[extremes], Extent(*(part[extremes] for part in earlier))).any(axis=1)
        near = int(extremes[far][0]) if far.any() else len(values)
        # Each new extreme may vindicate a held value, which changes the extent from there on.
        if agent in self._held and len(after := extremes[extremes + 1 < near + far.any()] + 1):
            held = np.array([entry.value for entry in self._held[agent]])[:, None]
            stays = is_far(held, Extent(*(part[after] for part in earlier))).any(axis=2).all(axis=0)
            if not stays.all():
                return int(after[~stays][0]), False
        return near, bool(far.any())

    def _keep(self, agent: int, values: Floats) -> Iterator[Decision]:
        low, high, count, nonzero = self._extent(agent)
        count += len(values)
        nonzero += (values != 0).sum(axis=0)
        yield Kept(values)
        if len(values) > 1:
            np.fmin(low, values[:-1].min(axis=0), out=low)
            np.fmax(high, values[:-1].max(axis=0), out=high)
        yield from self._widen(agent, values[-1:])

    def _widen(self, agent: int, values: Floats) -> Iterator[Held]:
        """Take these values for real, and with them any held ones that are then not far."""
        low, high, count, _ = extent = self._extent(agent)
        while not ((values >= low) & (values <= high)).all():
            low[:], high[:] = np.fmin(low, values.min(axis=0)), np.fmax(high, values.max(axis=0))
            if not (held := self._held.pop(agent, [])):
                return
            values = np.array([entry.value for entry in held])
            far = np.any(is_far(values, extent), axis=1)
            values = values[~far]
            for entry, is_glitch in zip(held, far, strict=True):
                if is_glitch:
                    self._held.setdefault(agent, []).append(entry)
                else:
                    self._state["set_aside"][agent] -= entry.copies
                    yield Held(entry.value, entry.copies, count[0] - entry.since)

    def _extend_run(self, agent: int, value: Floats) -> Iterator[Decision]:
        state = self._state
        state["recent"][agent, state["run"][agent]] = value
        state["run"][agent] += 1
        state["set_aside"][agent] += 1
        if state["run"][agent] < PERSISTENT:
            return
        run = state["recent"][agent, :PERSISTENT].copy()
        state["run"][agent] = 0
        if self._restarts:
            earlier = state["set_aside"][agent] - PERSISTENT
            self.forget(np.arange(len(state["run"])) == agent)
            state["set_aside"][agent] = earlier
            yield Restart(changed=True)
            yield from self._open(agent, run)
        else:
            far = contradicted(run)
            state["set_aside"][agent] -= np.count_nonzero(~far)
            self._hold(agent, run[far])
            for real in run[~far]:
                yield from self._keep(agent, real[None])

    def _end_run(self, agent: int) -> Iterator[Held]:
        state = self._state
        if not (run := state["run"][agent]):
            return
        state["run"][agent] = 0
        self._hold(agent, state["recent"][agent, :run])
        held, kept = self._held[agent], state["samples"][agent, 0]
        most = max(held, key=lambda entry: entry.copies)
        if most.copies >= max(2 * PERSISTENT, COMMON * kept):
            yield from self._widen(agent, most.value[None])
        elif len(held) >= PERSISTENT:
            if len(held) >= RARE * (kept - held[0].since):
                values = np.array([entry.value for entry in held])
                yield from self._widen(agent, values[~contradicted(values)])
            # What is left of them stays set aside for good, which bounds the memory.
            self._held.pop(agent, None)

    def _hold(self, agent: int, values: Floats) -> None:
        for value in values:
            held = self._held.setdefault(agent, [])
            if same := next((entry for entry in held if (entry.value == value).all()), None):
                same.copies += 1
            else:
                held.append(Held(value.copy(), 1, self._state["samples"][agent, 0]))

    def presume(self, count: Floats, mean: Floats, variance: Floats) -> None:
        """Start from samples of which only sums were kept. They all stand, whatever comes."""
        state, known = self._state, count > 0
        reach = np.sqrt(2 * np.log(np.maximum(count, 1))[:, None] * variance)
        state["low"][known], state["high"][known] = (mean - reach)[known], (mean + reach)[known]
        state["samples"][:] = count[:, None]
        # As many as give this mean and variance, if all but the zeros are alike.
        power = mean**2 + variance
        share = np.divide(mean**2, power, out=np.zeros_like(power), where=power > 0)
        state["nonzero"][:] = np.ceil(count[:, None] * share)
        state["opened"][known] = OPENING

    def forget(self, agents: Bools) -> None:
        for name, values in self._state.items():
            values[agents] = np.nan if name in ("low", "high", "recent") else 0
        self._held = {agent: held for agent, held in self._held.items() if not agents[agent]}

    def save(self) -> dict[str, Array]:
        rows = [
            (agent, entry.copies, entry.since, *entry.value)
            for agent, held in sorted(self._held.items())
            for entry in held
        ]
        return self._state | {"held": np.array(rows).reshape(-1, 3 + self._state["low"].shape[1])}

    def restore(self, saved: Mapping[str, Array]) -> None:
        self._state = {name: saved[name].copy() for name in self._state}
        self._held = {}
        for agent, copies, since, *value in saved["held"]:
            self._held.setdefault(int(agent), []).append(Held(np.array(value), int(copies), since))
