"""All the metrics that a node tracks. It runs beside the rounds, and shares only their links."""

import json
import logging
import math
import os
from collections.abc import Mapping

import numpy as np

from colme.estimate.tracking.faults import FLAGS
from colme.estimate.tracking.grid import Grid
from colme.estimate.tracking.rows import Rules
from colme.estimate.tracking.sums import width_of
from colme.estimate.tracking.tracks import MOST_AHEAD, Track, by_urgency, packed, steps_ahead
from colme.node.core.peers import Peers
from colme.node.core.series.provisional import unnumbered
from colme.node.core.tracking.follower import COLUMNS, Follower
from colme.node.core.tracking.pace import PAUSE_SECONDS, Pace
from colme.node.core.tracking.stepper import Discretion, Stepper
from colme.node.core.tracking.waves import Links, Waves
from colme.protocol.arrays import Array, Floats, Ints, ids_from
from colme.protocol.control import Assignment
from colme.protocol.errors import InputError
from colme.protocol.identity import TOKEN_KEY
from colme.protocol.ranges import for_metrics, parse_ranges
from colme.protocol.readings import Readings
from colme.protocol.series import Series
from colme.protocol.tracking import MAX_ALERTS, Alert, Question, Sum
from colme.settings.experiment import Settings

log = logging.getLogger(__name__)

STATE_VERSION = 1
STEPS_AT_ONCE = 20
"""Between two looks at the sockets."""
LOOKING_SECONDS = 0.25
CALLING_SECONDS = 0.5
"""How long a node leaves it to the last caller to call again."""


class Tracking:
    def __init__(
        self, settings: Settings, peers: Peers, assignment: Assignment, *, is_private: bool
    ) -> None:
        """A node that `is_private` listens to the sums and adds nothing."""
        self._is_private, node = is_private, assignment.node
        self._is_invited = any(
            n.node == node and n.key != TOKEN_KEY for n in assignment.network.nodes
        )
        shares = not is_private and settings.method.algorithm != "local"
        self._settings, self._peers, self._node = settings, peers, node
        self._is_live, self._patience = settings.schedule.live, settings.schedule.peer_timeout
        self._steps, self._estimates = settings.tracking, settings.estimates
        self._follows_any = settings.schedule.live and settings.can_track
        self._discretion = Discretion(
            shares, settings.schedule.live and settings.blurs, os.urandom(32)
        )
        self._waves = Waves(node, peers.send_sum)
        self.followers: dict[str, Follower] = {}
        self._steppers: dict[str, Stepper] = {}
        self._paces: dict[str, Pace] = {}
        self._last_steps: dict[str, int] = {}
        self._rows: dict[str, Ints] = {}
        self._size, self._seated_at, self._pause = 0, math.inf, PAUSE_SECONDS
        self._wake_at, self._stirred_at = math.inf, math.inf
        """The latter is when anything last happened, or infinite until the clock is read."""
        self.changes = 0
        """Grows with each step."""
        self._alerts: tuple[int, list[Alert]] = 0, []

    def _kind_of(self, metric: str) -> str:
        return for_metrics(self._estimates.kind, [metric])[0]

    def _add_metric(self, metric: str, history: int) -> Follower:
        kind, valid = self._kind_of(metric), for_metrics(self._estimates.ranges, [metric])[0]
        ends = parse_ranges(valid if valid and kind != "angle" else ":")[0]
        follower = Follower(metric, Rules(self._estimates.level, history, *ends), kind)
        self.followers[metric] = follower
        self._steppers[metric] = Stepper(follower, self._discretion)
        self._paces[metric] = Pace(follower, self._patience)
        return follower

    def seat(self, assignment: Assignment, afresh: frozenset[Series] = frozenset()) -> None:
        """Follow these rows. In an experiment, an agent's name is its number."""
        if not (self._follows_any or assignment.plans):
            return
        ids = ids_from(assignment.agents)
        # A first step waits for the links to other nodes, which new series have yet to get.
        self._seated_at = self._stirred_at = math.inf
        self._pause = PAUSE_SECONDS
        if assignment.gateway and unnumbered(assignment):
            self._pause += self._patience + 2 * self._settings.schedule.interval
        names = assignment.names if self._is_live else [*map(str, ids.tolist())]
        only = assignment.plans[0].metric if assignment.plans else ""
        metrics, self._size = np.array(assignment.metrics or [only] * len(ids), object), len(ids)
        for plan in assignment.plans:
            self._last_steps[plan.metric] = plan.last
            if plan.metric not in self.followers:
                self._add_metric(plan.metric, plan.last + 1 - plan.first)
        for metric in dict.fromkeys(metrics.tolist()) if self._follows_any else ():
            if metric not in self.followers:
                self._add_metric(metric, self._steps.history)
        for metric, follower in self.followers.items():
            rows = self._rows[metric] = np.flatnonzero(metrics == metric)
            agents = [names[row] for row in rows.tolist()]
            anew = frozenset(series.agent for series in afresh if series.metric == metric)
            if anew or agents != follower.agents:
                self._go_on_alone(self._steppers[metric])
                follower.seat(agents, anew)
                self.changes += 1

    def replay(self, assignment: Assignment, table: Readings) -> None:
        """An experiment's readings are a backlog that has all come."""
        if not any(follower.tracker for follower in self.followers.values()):
            self.add(table)
            for plan in assignment.plans:
                grid = Grid(plan.step, plan.seasons, plan.origin, plan.zone)
                self.followers[plan.metric].start(grid, plan.first)

    def add(self, readings: Readings) -> None:
        if readings.times is None or not self.followers:
            return
        is_plain = ~np.isnan(readings.times)
        if readings.weights is not None:
            is_plain &= np.isnan(readings.weights).all(axis=1)
        for metric, rows in self._rows.items():
            places = np.full(self._size, -1)
            places[rows] = np.arange(len(rows))
            places = places[readings.rows]
            if (own := (places >= 0) & is_plain).any():
                self.followers[metric].add(
                    places[own], readings.times[own], readings.values[own, 0]
                )
                self._paces[metric].arrived(places[own])
                self._stirred_at = math.inf

    @property
    def is_busy(self) -> bool:
        """Whether an experiment has steps left."""
        return any(self.followers[m].next <= last for m, last in self._last_steps.items())

    @property
    def is_waiting(self) -> bool:
        """Whether messages are best handled as they come."""
        return self.is_busy or (
            any(follower.tracker for follower in self.followers.values()) and self._is_live
        )

    @property
    def wake_at(self) -> float:
        """By the wall clock."""
        if not (self.followers or self._peers.sums):
            return math.inf
        has_mail = self._peers.sums and self._peers.settled_links() is not None
        return -math.inf if has_mail or self._stirred_at == math.inf else self._wake_at

    def advance(self, now: float) -> bool:
        """Returns whether a step has ended."""
        before, waves = self.changes, self._waves
        if not (self.followers or self._follows_any):
            self._peers.sums.clear()
            return False
        self._seated_at, self._wake_at = min(self._seated_at, now), now + LOOKING_SECONDS
        self._stirred_at = now if self._peers.sums else min(self._stirred_at, now)
        # Until each neighbour is connected or given up, a sum would leave part of the fleet out.
        if (links := self._peers.settled_links()) is None:
            return False
        while self._peers.sums:
            link, message = self._peers.sums.popleft()
            # A peer may have left with its last total, but no call can be answered then.
            if links.get(link.host) is link or isinstance(message, Sum):
                waves.hear(link.host, message, links, now)
        for _ in range(STEPS_AT_ONCE):
            waves.advance(links, now, lambda question: self._term(question, now))
            moved = [self._move(stepper, links, now) for stepper in self._steppers.values()]
            self._note_totals()
            if not any(moved):
                self._wake_at = self._next_look(now)
                break
            self._wake_at = self._stirred_at = now
        for question, wave in list(waves.open.items()) if self._is_live else ():
            if now > wave.began_at + 2 * min(question[1], 86_400) + 10 * self._patience:
                del waves.open[question]
        return self.changes != before

    def _next_look(self, now: float) -> float:
        """Every wait ends within a few timeouts of some event, or of a step's being overdue."""
        longest = self._pause + 4 * self._patience
        tracked = [follower for follower in self.followers.values() if follower.tracker]
        if self.is_busy or (self._is_live and tracked and now < self._stirred_at + longest):
            return now + LOOKING_SECONDS
        dues = [self._paces[f.metric].overdue_at(f.next) for f in tracked]
        return max(min(dues, default=math.inf), now + LOOKING_SECONDS)

    def _move(self, stepper: Stepper, links: Links, now: float) -> bool:
        waves, question, metric = self._waves, stepper.question, stepper.follower.metric
        if question is None:
            if is_due := self._is_due(stepper.follower, now):
                stepper.close(now, has_company=bool(links))
                self.changes += stepper.question is None
            return is_due
        if question in waves.totals:
            self._answer(stepper, waves.totals[question], len(links))
        elif not links or now < stepper.alone_until:
            self._answer(stepper, None, len(links))
        elif question not in waves.open:
            leader = waves.leader if waves.leader is not None else min(self._node, *links)
            if leader != self._node and now < stepper.asked_at + CALLING_SECONDS:
                return False
            waves.call(question, links, now)
        elif self._is_live and self._is_out_of_patience(stepper, now):
            log.warning("the fleet's sums are late; tracking %s alone", metric or "the readings")
            stepper.alone_until = now + self._patience
        else:
            return False
        return True

    def _is_out_of_patience(self, stepper: Stepper, now: float) -> bool:
        follower = stepper.follower
        overdue_at = self._paces[follower.metric].overdue_at(follower.next)
        since = max(stepper.asked_at, overdue_at if overdue_at < math.inf else -math.inf)
        return now > since + 3 * self._patience

    def _answer(self, stepper: Stepper, total: Floats | None, neighbours: int) -> None:
        stepper.answered(total, neighbours)
        self.changes += stepper.question is None

    def _go_on_alone(self, stepper: Stepper) -> None:
        while stepper.question:
            self._answer(stepper, None, 0)

    def _is_due(self, follower: Follower, now: float) -> bool:
        metric = follower.metric
        if not self._is_live:
            return follower.next <= self._last_steps[metric]
        if not follower.tracker:
            # A newcomer takes the step from its peers' calls.
            called = (seconds for name, seconds, *_ in self._waves.open if name == metric)
            step = self._steps.step_seconds or follower.found_step() or next(called, None)
            if not (step and len(follower.waiting())):
                return False
            follower.start(grid := Grid.of(step, self._steps.season_seconds))
            log.info("tracking %s in %s", metric or "the readings", grid.in_words())
        pace = self._paces[metric]
        pace.skip(self._steps.history)
        closes = bool(follower.agents) and pace.closes(now)
        return closes and (follower.has_begun or now >= self._seated_at + self._pause)

    def _coming_to(self, question: Question) -> Follower | None:
        """The one that has this step ahead of it."""
        metric, seconds, step, _ = question
        follower = self.followers.get(metric)
        if follower and follower.tracker and follower.tracker.grid.step == seconds:
            return follower if 0 <= step - follower.next < follower.tracker.rules.history else None
        return None

    def _term(self, question: Question, now: float) -> Floats | None:
        metric, seconds, step, counts = question
        stepper = self._steppers.get(metric)
        if stepper and question in stepper.terms:
            return stepper.terms[question]
        if stepper and (follower := self._coming_to(question)):
            waited = now - self._waves.open[question].began_at
            if stepper.question and step == follower.next:
                is_awaited = not counts
            else:
                is_awaited = not self._is_live or self._paces[metric].is_awaited(step, waited, now)
            if is_awaited and (follower.agents or not self._is_live):
                return None
        seasons = Grid.of(seconds, self._steps.season_seconds).seasons
        return np.zeros(2 if counts else width_of(len(seasons)))

    def _note_totals(self) -> None:
        for question, total in self._waves.totals.items():
            if (follower := self._coming_to(question)) and total[:1].sum() >= len(follower.agents):
                self._paces[follower.metric].peers_reached = question[2]
        self._waves.totals.clear()

    def with_columns(self, others: Mapping[str, Floats]) -> dict[str, Floats]:
        columns: dict[str, Floats] = {}
        for metric, follower in self.followers.items():
            for name, values in follower.columns().items() if follower.tracker else ():
                columns.setdefault(name, np.full(self._size, np.nan))[self._rows[metric]] = values
        if columns and "stuck" in others:
            columns["stuck"] = np.fmax(columns["stuck"], others["stuck"].reshape(self._size))
        return {**others, **columns}

    @property
    def may_report(self) -> bool:
        """Whether the coordinator may learn of readings."""
        return bool(self.followers) and not (
            self._is_live and (self._is_private or self._is_invited)
        )

    def reported_columns(self, others: Mapping[str, Floats]) -> dict[str, Floats]:
        """An invited node tells only what is amiss, and one under --privacy nothing."""
        names = COLUMNS if self.may_report else () if self._is_private else FLAGS
        return {name: cells for name, cells in self.with_columns(others).items() if name in names}

    def reported_alerts(self) -> list[Alert]:
        alerts = [] if self._is_private else self.alerts()[:MAX_ALERTS]
        hidden = {"detail": "Its node has the evidence."}
        return alerts if self.may_report else [alert.model_copy(update=hidden) for alert in alerts]

    def results(self) -> bytes:
        """An experiment's tracks, with forecasts."""
        followers = [f for f in self.followers.values() if f.agents and f.has_begun]
        return packed([f.track(np.arange(len(f.agents)), f.furthest_ahead) for f in followers])

    def track(self, series: Series, ahead: str | None = None) -> Track | None:
        """One live series, with forecasts so far `ahead`. None until it is tracked."""
        follower = self.followers.get(series.metric)
        if not (follower and follower.tracker and follower.has_begun):
            return None
        steps = 0 if ahead is None else steps_ahead(ahead, follower.tracker.grid, MOST_AHEAD)
        return follower.track(np.array([follower.agents.index(series.agent)]), steps)

    def tracks_of(self, wanted: list[Series]) -> bytes:
        """Those of these series that are tracked, for the dashboard."""
        tracks = [
            self.track(Series(agent, metric), ahead="")
            for agent, metric in wanted
            if (f := self.followers.get(metric)) and f.has_begun and agent in f.agents
        ]
        return packed([*filter(None, tracks)]) if tracks else b""

    def alerts(self) -> list[Alert]:
        """The same list until a step has ended."""
        if self._alerts[0] != self.changes:
            found = [alert for f in self.followers.values() for alert in f.alerts()]
            self._alerts = self.changes, by_urgency(found)
        return self._alerts[1]

    def save(self) -> dict[str, Array]:
        about, arrays = [], dict[str, Array]()
        for place, (metric, follower) in enumerate(self.followers.items()):
            keeps_up = self._paces[metric].keeps_up
            tracker = follower.tracker
            shape = tracker and (tracker.grid, tracker.rules.history)
            about.append((metric, follower.agents, shape, keeps_up, self._kind_of(metric)))
            arrays |= {f"{place}.{name}": array for name, array in follower.save().items()}
        text = json.dumps([STATE_VERSION, self._discretion.secret.hex(), about])
        return arrays | {"about": np.array(text.encode())} if about else {}

    def restore(self, saved: Mapping[str, Array]) -> None:
        """Call `seat` next. A metric whose steps the settings have changed starts afresh."""
        version, secret, about = json.loads(saved["about"].item())
        if version > STATE_VERSION:
            raise InputError("--state has tracked readings from a newer colme; upgrade this node")
        self._discretion = self._discretion._replace(secret=bytes.fromhex(secret))
        for place, (metric, agents, shape, keeps_up, kind) in enumerate(
            about * self._settings.can_track
        ):
            grid, history = (Grid.read(shape[0]), shape[1]) if shape else (None, 0)
            if kind != self._kind_of(metric):
                continue
            if self._is_live and grid:
                wanted = self._steps.step_seconds or grid.step
                if grid != Grid.of(wanted, self._steps.season_seconds):
                    continue
            prefix = f"{place}."
            own = {k.removeprefix(prefix): v for k, v in saved.items() if k.startswith(prefix)}
            self._add_metric(metric, history or self._steps.history).restore(agents, grid, own)
            self._paces[metric].keeps_up = keeps_up
