"""What each agent remembers of its own samples: their count, mean and spread."""

from collections.abc import Iterable, Mapping
from itertools import groupby

import numpy as np

from colme.estimate.blocks import Blocks
from colme.estimate.drift import DriftDetector
from colme.estimate.screening.rule import ValidRange
from colme.estimate.screening.screen import Decision, Held, Kept, Restart, Screen
from colme.estimate.summary import Summary
from colme.protocol.arrays import Array, Bools, Floats, Ints
from colme.settings import Settings

# With drift, a batch up to this long gives the same last digit as its samples one by one.
SHORT_BATCH = 512


class Samples:
    """Welford's updates, which lose no precision to a large offset.

    A sample passes --valid, then the screen for glitches, then the watch for drift.
    `count` and `mean` are replaced and never changed, so a summary stays true to its round.
    """

    def __init__(self, settings: Settings, hosted: int, *, for_prior: bool = False) -> None:
        shape = (hosted, settings.dimensions)
        self.count: Floats = np.zeros(hosted)
        self.mean: Floats = np.zeros(shape)
        self.squares: Floats = np.zeros(shape)
        self.detector = DriftDetector(settings, hosted) if settings.drift else None
        self.valid = ValidRange.of(settings)
        self._screen = Screen(*shape, restarts=settings.drift) if for_prior else None
        self._blocks = Blocks(*shape) if for_prior else None
        self.screens = for_prior
        self._refused: Floats = np.zeros(hosted)
        self._drifted: Bools | None = None
        self._restarted: Bools | None = None
        self._everyone = np.arange(hosted)
        sigma = settings.known_sigma
        self._known_deviation = None if sigma is None else np.full(shape, sigma)
        # A live run may be started again without its --sigma.
        self._needs_squares = sigma is None or settings.live

    def summary(self) -> Summary:
        deviation = self._known_deviation
        if deviation is None:
            deviation = np.sqrt(self.squares / np.maximum(self.count - 1, 1)[:, None])
        blocks = self._blocks.figures() if self._blocks else None
        return Summary(self.count, self.mean, deviation, blocks)

    @property
    def set_aside(self) -> Floats | None:
        """How many samples each agent has left out; None where all are sure to count."""
        if self._screen:
            return self._refused + self._screen.set_aside
        return self._refused.copy() if self.valid else None

    def add(self, values: Floats, agents: Ints | None = None) -> None:
        """One sample for each listed agent, or for all."""
        if self.valid or self._screen:
            values, agents = self._sift(values, self._everyone if agents is None else agents)
        listed = self._everyone if agents is None else agents
        if self.detector and (alarms := self.detector.observe(listed, values)).any():
            self._start_again(listed[alarms], drifted=True)
        if self._blocks:
            self._blocks.observe(listed, values)
        if agents is None:
            self.count = self.count + 1
            step = values - self.mean
            self.mean = self.mean + step / self.count[:, None]
            if self._needs_squares:
                self.squares += step * (values - self.mean)
        else:
            self.merge(agents, 1, values, 0.0)

    def _sift(self, values: Floats, agents: Ints) -> tuple[Floats, Ints]:
        """Deal with the samples that raise a question, and return the others."""
        if self.valid and not (allowed := self.valid.holds(values)).all():
            self._refused[agents[~allowed]] += 1
            values, agents = values[allowed], agents[allowed]
        if self._screen and not (plain := self._screen.keep_plain(agents, values)).all():
            for agent, value in zip(agents[~plain].tolist(), values[~plain], strict=True):
                self._apply(agent, self._screen.take(agent, value[None]))
            values, agents = values[plain], agents[plain]
        return values, agents

    def add_batch(self, agent: int, values: Floats) -> None:
        """Many samples for one agent, oldest first."""
        if self.valid:
            allowed = self.valid.holds(values)
            self._refused[agent] += np.count_nonzero(~allowed)
            values = values[allowed]
        self._apply(agent, self._screen.take(agent, values) if self._screen else [Kept(values)])

    def _apply(self, agent: int, decisions: Iterable[Decision]) -> None:
        for _, alike in groupby(decisions, type):
            kept = []
            for decision in alike:
                if isinstance(decision, Restart):
                    self._start_again(agent, drifted=decision.changed)
                elif isinstance(decision, Held):
                    self._readmit(agent, decision)
                else:
                    kept.append(decision.values)
            if kept:
                self._keep(agent, np.concatenate(kept))

    def _readmit(self, agent: int, held: Held) -> None:
        """It comes out of turn, so only the mean takes it, unless drift has ended its time."""
        if not self.detector or held.since <= self.detector.state["count"][agent, 0]:
            self.merge(np.array([agent]), held.copies, held.value, 0.0)

    def _keep(self, agent: int, values: Floats) -> None:
        one_by_one = self.detector and not self._screen and len(values) <= SHORT_BATCH
        unwatched = values
        while self.detector and (alarm := self.detector.first_alarm(agent, unwatched)) is not None:
            self._start_again(agent, drifted=True)
            values, unwatched = unwatched[alarm:], unwatched[alarm + 1 :]
        if self._blocks:
            self._blocks.observe_batch(agent, values)
        agents = np.array([agent])
        if one_by_one:
            for value in values:
                self.merge(agents, 1, value, 0.0)
        elif len(values):
            mean = values[0] + (values - values[0]).mean(axis=0)
            self.merge(agents, len(values), mean, ((values - mean) ** 2).sum(axis=0))

    def merge(self, agents: Ints, count: int, mean: Floats, squares: Floats | float) -> None:
        before = self.count[agents, None]
        step = mean - self.mean[agents]
        self.count, self.mean = self.count.copy(), self.mean.copy()
        self.count[agents] += count
        self.mean[agents] += step / ((before + count) / count)
        self.squares[agents] += squares + step**2 * (before * count / (before + count))

    def note_set_aside(self, agent: int, count: float) -> None:
        """Count samples that were left out before they came here."""
        self._refused[agent] += count

    def take_drifted(self) -> Bools | None:
        """Whose mean changed since the last call, if anyone's did."""
        drifted, self._drifted = self._drifted, None
        return drifted

    def take_restarted(self) -> Bools | None:
        """Who dropped samples that had counted, for any reason, since the last call."""
        restarted, self._restarted = self._restarted, None
        return restarted

    def forget(self, agents: Bools) -> None:
        """Make these agents as new."""
        self._start_again(agents, drifted=False)
        self._refused[agents] = 0
        if self._screen:
            self._screen.forget(agents)

    def _start_again(self, which: Bools | Ints | int, *, drifted: bool) -> None:
        agents = np.zeros(len(self.count), bool)
        agents[which] = True
        self.count = np.where(agents, 0.0, self.count)
        self.mean = np.where(agents[:, None], 0.0, self.mean)
        self.squares[agents] = 0.0
        for part in (self.detector, self._blocks):
            if part:
                part.forget(agents)
        self._restarted = agents if self._restarted is None else self._restarted | agents
        if drifted:
            self._drifted = agents if self._drifted is None else self._drifted | agents

    def save(self) -> dict[str, Array]:
        nobody = np.zeros(len(self.count), bool)
        saved = {
            "count": self.count,
            "mean": self.mean,
            "squares": self.squares,
            "refused": self._refused,
            "drifted": nobody if self._drifted is None else self._drifted,
            "restarted": nobody if self._restarted is None else self._restarted,
        }
        if self._screen:
            saved |= {f"screen.{name}": rows for name, rows in self._screen.save().items()}
        if self._blocks:
            saved |= {f"blocks.{name}": rows for name, rows in self._blocks.state.items()}
        return saved

    def restore(self, saved: Mapping[str, Array]) -> None:
        """The first release saved only the count, mean, squares and who drifted."""
        self.count, self.mean, self.squares = saved["count"], saved["mean"], saved["squares"]
        self._refused = saved.get("refused", self._refused)
        self._drifted, self._restarted = (
            saved[name] if np.any(saved.get(name, False)) else None
            for name in ("drifted", "restarted")
        )
        screen, blocks = _part(saved, "screen."), _part(saved, "blocks.")
        variance = self.squares / np.maximum(self.count - 1, 1)[:, None]
        if not self._screen:
            self._refused = self._refused + screen.get("set_aside", 0)
        elif screen:
            self._screen.restore(screen)
        else:
            self._screen.presume(self.count, self.mean, variance)
        if self._blocks and blocks:
            self._blocks.state.update(blocks)
        elif self._blocks:
            self._blocks.presume(self.count, self.mean, variance)


def _part(saved: Mapping[str, Array], prefix: str) -> dict[str, Array]:
    return {name.removeprefix(prefix): saved[name] for name in saved if name.startswith(prefix)}
