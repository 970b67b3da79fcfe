"""All the metrics that a node tracks. It runs beside the rounds, and shares only their links."""

import logging
import math
import os
from collections.abc import Callable, Collection, Mapping

import numpy as np

from colme.estimate.tracking.blur import COUNTS
from colme.estimate.tracking.faults import FLAGS
from colme.estimate.tracking.grid import Grid
from colme.estimate.tracking.rows import Rules
from colme.estimate.tracking.sums import width_of
from colme.estimate.tracking.tracks import MOST_AHEAD, Track, by_urgency, packed, steps_ahead
from colme.node.core.checkpoint import pack_record, unpack_record
from colme.node.core.peer import Connection
from colme.node.core.peers import Peers
from colme.node.core.series.provisional import unnumbered
from colme.node.core.tracking.follower import COLUMNS, Follower
from colme.node.core.tracking.pace import PAUSE_SECONDS, Clock, Pace
from colme.node.core.tracking.stepper import Discretion, Stepper
from colme.node.core.tracking.waves import Links, Waves
from colme.protocol.arrays import Array, Floats, Ints, ids_from
from colme.protocol.control import Assignment
from colme.protocol.identity import TOKEN_KEY
from colme.protocol.ranges import for_metrics, parse_ranges
from colme.protocol.readings import Readings
from colme.protocol.series import Series
from colme.protocol.tracking import MAX_ALERTS, Alert, Question, Sum
from colme.settings.experiment import Settings

log = logging.getLogger(__name__)

PARTS = "tracking/"
"""How the names of its stored parts begin."""
MAX_SERIES = 20_000
"""Of one metric on one node. More are tracked only with --step."""
STEPS_AT_ONCE = 20
"""Between two looks at the sockets."""
EARLY_SECONDS = 1e-3
"""Times lose digits on their way to the node's own clock and back."""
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
        self._codes = self._places = np.zeros(0, np.int64)
        """By row: its metric's place in `followers` or -1, and its own place in that one."""
        self._seated_at, self._pause = math.inf, PAUSE_SECONDS
        self._clock, self._links = Clock(), dict[int, Connection]()
        self._is_stirred = self._is_unsettled = False
        self._saved = b""
        self.changes = 0
        """Grows with each step."""
        self._alerts: tuple[int, list[Alert]] = 0, []
        self.unit_of: Callable[[Series], str] = lambda _: ""

    def _kind_of(self, metric: str) -> str:
        return for_metrics(self._estimates.kind, [metric])[0]

    def _add_metric(self, metric: str, history: int) -> Follower:
        kind, valid = self._kind_of(metric), for_metrics(self._estimates.ranges, [metric])[0]
        ends = parse_ranges(valid if valid and kind != "angle" else ":")[0]
        follower = Follower(metric, Rules(self._estimates.level, history, *ends), kind)
        self.followers[metric] = follower
        self._steppers[metric] = Stepper(follower, self._discretion)
        self._paces[metric] = Pace(follower, self._clock, self._patience)
        return follower

    def seat(self, assignment: Assignment, afresh: frozenset[Series] = frozenset()) -> None:
        """Follow these rows. In an experiment, an agent's name is its number."""
        if not (self._follows_any or assignment.plans):
            return
        ids = ids_from(assignment.agents)
        # A first step waits for the links to other nodes, which new series have yet to get.
        self._seated_at, self._is_stirred = math.inf, True
        self._pause = PAUSE_SECONDS
        if assignment.gateway and unnumbered(assignment):
            self._pause += self._patience + 2 * self._settings.schedule.interval
        names = assignment.names if self._is_live else [*map(str, ids.tolist())]
        only = assignment.plans[0].metric if assignment.plans else ""
        metrics = np.array(assignment.metrics or [only] * len(ids), object)
        self._codes, self._places = np.full((2, len(ids)), -1)
        for plan in assignment.plans:
            self._last_steps[plan.metric] = plan.last
            if plan.metric not in self.followers:
                self._add_metric(plan.metric, plan.last + 1 - plan.first)
        for metric in dict.fromkeys(metrics.tolist()) if self._follows_any else ():
            if metric not in self.followers:
                self._add_metric(metric, self._steps.history)
        for code, (metric, follower) in enumerate(self.followers.items()):
            rows = np.flatnonzero(metrics == metric)
            is_chosen = follower.tracker or self._steps.step_seconds or not self._is_live
            rows = self._rows[metric] = rows if is_chosen or len(rows) <= MAX_SERIES else rows[:0]
            self._codes[rows], self._places[rows] = code, np.arange(len(rows))
            agents = [names[row] for row in rows.tolist()]
            anew = frozenset(series.agent for series in afresh if series.metric == metric)
            if anew or agents != follower.agents:
                self._go_on_alone(self._steppers[metric])
                follower.end_alerts(anew, self.unit_of)
                follower.seat(agents, anew)
                if not follower.tracker:
                    self._paces[metric] = Pace(follower, self._clock, self._patience)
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
        codes, followers = (
            np.where(is_plain, self._codes[readings.rows], -1),
            [*self.followers.values()],
        )
        for code in np.unique(codes[codes >= 0]).tolist():
            follower, own = followers[code], codes == code
            places = self._places[readings.rows[own]]
            follower.add(places, readings.times[own], readings.values[own, 0])
            self._paces[follower.metric].arrived(places)
            self._is_stirred = True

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
        if (links := self._peers.settled_links()) is None:
            return math.inf
        is_relinked = self._is_unsettled or (self._waves.open and links != self._links)
        return (
            -math.inf
            if self._is_stirred or self._peers.sums or is_relinked
            else self._clock.wake_at
        )

    def advance(self, now: float) -> bool:
        """Returns whether a step has ended."""
        before, waves, clock = self.changes, self._waves, self._clock
        if not (self.followers or self._follows_any):
            self._peers.sums.clear()
            return False
        self._seated_at = min(self._seated_at, now)
        # Until each neighbour is connected or given up, a sum would leave part of the fleet out.
        if (links := self._peers.settled_links()) is None:
            self._is_unsettled = True
            return False
        if now + EARLY_SECONDS < self.wake_at:
            return False
        self._links, self._is_stirred, self._is_unsettled = links, False, False
        clock.now, clock.wake_at = now + EARLY_SECONDS, math.inf
        while self._peers.sums:
            link, message = self._peers.sums.popleft()
            # A peer may have left with its last total, but no call can be answered then.
            is_last_word = link.host not in links and isinstance(message, Sum)
            if links.get(link.host) is link or is_last_word:
                waves.hear(link.host, message, links, now)
        for _ in range(STEPS_AT_ONCE):
            waves.advance(links, now, self._term)
            moved = [self._move(stepper, links) for stepper in self._steppers.values()]
            if not (self._note_totals() or any(moved)):
                break
        else:
            self._is_stirred = True
        for question, wave in list(waves.open.items()) if self._is_live else ():
            if clock.has_passed(wave.began_at + 2 * min(question[1], 86_400) + 10 * self._patience):
                del waves.open[question]
        return self.changes != before

    def _move(self, stepper: Stepper, links: Links) -> bool:
        waves, question, metric = self._waves, stepper.question, stepper.follower.metric
        now, passed = self._clock.now, self._clock.has_passed
        if question is None:
            had_tracker = stepper.follower.tracker is not None
            if is_due := self._is_due(stepper.follower):
                stepper.close(now, len(links))
                self.changes += stepper.question is None
            return is_due or had_tracker != (stepper.follower.tracker is not None)
        if question in waves.totals:
            self._answer(stepper, waves.totals[question])
        elif not links or now < stepper.alone_until:
            self._answer(stepper, None)
        elif question not in waves.open:
            leader = waves.leader if waves.leader is not None else min(self._node, *links)
            if leader != self._node and not passed(stepper.asked_at + CALLING_SECONDS):
                return False
            waves.call(question, links, now)
        elif self._is_live and passed(self._gives_up_at(stepper)):
            log.warning("the fleet's sums are late; tracking %s alone", metric or "the readings")
            stepper.alone_until = now + 3 * self._patience
        else:
            return False
        return True

    def _gives_up_at(self, stepper: Stepper) -> float:
        """A peer's sensors may read later in the step than this node's."""
        follower = stepper.follower
        overdue_at = self._paces[follower.metric].overdue_at(follower.next + 1)
        return (
            max(stepper.asked_at, overdue_at if overdue_at < math.inf else 0) + 3 * self._patience
        )

    def _answer(self, stepper: Stepper, total: Floats | None) -> None:
        stepper.answered(total)
        self.changes += stepper.question is None

    def _go_on_alone(self, stepper: Stepper) -> None:
        while stepper.question:
            self._answer(stepper, None)

    def _is_due(self, follower: Follower) -> bool:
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
        closes = self._paces[metric].closes()
        return closes and (
            follower.has_begun or self._clock.has_passed(self._seated_at + self._pause)
        )

    def _coming_to(self, question: Question) -> Follower | None:
        """The one that has this step ahead of it."""
        metric, seconds, step, _ = question
        follower = self.followers.get(metric)
        if follower and follower.tracker and follower.tracker.grid.step == seconds:
            return follower if 0 <= step - follower.next < follower.tracker.rules.history else None
        return None

    def _term(self, question: Question) -> Floats | None:
        metric, seconds, step, counts = question
        stepper = self._steppers.get(metric)
        if stepper and question in stepper.terms:
            return stepper.terms[question]
        if stepper and (follower := self._coming_to(question)):
            asked_at = self._waves.open[question].began_at
            if stepper.question and step == follower.next:
                is_awaited = not counts
            else:
                is_awaited = not self._is_live or self._paces[metric].is_awaited(step, asked_at)
            if is_awaited and (follower.agents or not self._is_live):
                return None
        seasons = Grid.of(seconds, self._steps.season_seconds).seasons
        return np.zeros(COUNTS if counts else width_of(len(seasons)))

    def _note_totals(self) -> bool:
        totals, self._waves.totals = self._waves.totals, {}
        for question, total in totals.items():
            # One series may have a wrong clock.
            if (f := self._coming_to(question)) and total[:1].sum() >= max(len(f.agents), 2):
                self._paces[f.metric].peers_reached = question[2]
        return bool(totals)

    def with_columns(self, others: Mapping[str, Floats]) -> dict[str, Floats]:
        columns: dict[str, Floats] = {}
        for metric, follower in self.followers.items():
            for name, values in follower.columns().items() if follower.tracker else ():
                columns.setdefault(name, np.full(len(self._codes), np.nan))[self._rows[metric]] = (
                    values
                )
        if columns and "stuck" in others:
            columns["stuck"] = np.fmax(columns["stuck"], others["stuck"].reshape(len(self._codes)))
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
            found = [alert for f in self.followers.values() for alert in f.alerts(self.unit_of)]
            self._alerts = self.changes, by_urgency(found)
        return self._alerts[1]

    def _about(self) -> bytes:
        metrics = {
            metric: {
                "agents": follower.agents,
                "kind": self._kind_of(metric),
                "grid": follower.tracker and follower.grid,
                "history": follower.rules.history,
                "keeps_up": self._paces[metric].keeps_up,
                "pages": follower.pages.count,
                "arrays": follower.save(),
                "ended": [alert.model_dump() for alert in follower.ended],
            }
            for metric, follower in self.followers.items()
            if follower.agents and not follower.is_irregular
        }
        return pack_record({"secret": self._discretion.secret, "metrics": metrics})

    def take_parts(self, held: Collection[str] = ()) -> dict[str, bytes | None]:
        """What has changed, to store along with the samples. None drops a part that is `held`."""
        parts, wanted = dict[str, bytes | None](), {PARTS}
        for metric, follower in self.followers.items():
            if follower.tracker:
                new = follower.pages.take(follower.tracker)
                parts |= {f"{PARTS}{number}/{metric}": page for number, page in new.items()}
                wanted |= {f"{PARTS}{number}/{metric}" for number in range(follower.pages.count)}
        if (self.followers or held) and (about := self._about()) != self._saved:
            parts[PARTS] = self._saved = about
        return dict.fromkeys(name for name in held if name not in wanted) | parts

    def save(self) -> dict[str, Array]:
        """All parts, as a checkpoint's arrays. Those that are stored are then out of date."""
        for follower in self.followers.values():
            follower.pages.start_over()
        self._saved = b""
        return {
            name: np.frombuffer(data, np.uint8) for name, data in self.take_parts().items() if data
        }

    def restore(self, saved: Mapping[str, Array]) -> None:
        """Call `seat` next. A metric whose steps the settings have changed starts afresh."""
        stored = unpack_record(saved[PARTS].tobytes())
        self._discretion = self._discretion._replace(secret=stored["secret"])
        for metric, about in stored["metrics"].items() if self._settings.can_track else ():
            grid = about["grid"] and Grid.read(about["grid"])
            if about["kind"] != self._kind_of(metric):
                continue
            if self._is_live and grid:
                wanted = self._steps.step_seconds or grid.step
                if grid != Grid.of(wanted, self._steps.season_seconds):
                    continue
            own = (saved[f"{PARTS}{n}/{metric}"].tobytes() for n in range(about["pages"]))
            follower = self._add_metric(metric, about["history"] if grid else self._steps.history)
            follower.restore(about["agents"], grid, about["arrays"], own)
            follower.ended = [Alert(**alert) for alert in about.get("ended", ())]
            self._paces[metric].keeps_up = about["keeps_up"]
