"""A node's series of one metric, a step at a time: `terms` out, the fleet's sums into `learn`."""

from typing import NamedTuple

import numpy as np

from colme.estimate.algebra import dot
from colme.estimate.tracking import hindsight
from colme.estimate.tracking.blur import CROWD, THRONG, Cover
from colme.estimate.tracking.grid import Grid
from colme.estimate.tracking.history import Past
from colme.estimate.tracking.leads import EXPECTED, FORECAST, LEADS, between
from colme.estimate.tracking.own import LARGEST_READING
from colme.estimate.tracking.regressors import STEP, UNREST, VALUE, Regressors
from colme.estimate.tracking.rows import Fleet, Rows, Rules
from colme.estimate.tracking.signals import Term
from colme.estimate.tracking.state import ALL, TINY, within
from colme.estimate.tracking.sums import Sums, could_hold
from colme.protocol.arrays import Bools, Floats, Ints

LARGEST_Z = 8


def _band(middle: Floats, width: Floats) -> Floats:
    return np.column_stack([middle, middle - width, middle + width])


class _Step(NamedTuple):
    """What the series bring to a step. `bent` and `bases` are on each series' scale."""

    number: int
    given: Floats
    readings: Floats
    """With the last reading in place of one that is missing."""
    usable: Bools
    seasons: tuple[Floats, Floats]
    origins: Floats
    lead: Floats
    bases: Floats
    x: Floats
    bent: Floats
    z: Floats


class _Said(NamedTuple):
    """Each series' part of the sums, which it takes out again so as not to vouch for itself."""

    z: Floats
    term: Term
    errors: Floats
    unease: Floats
    off: Floats
    vector: Floats


class _Told(NamedTuple):
    """What peers get in place of that, where it is blurred."""

    z: Floats
    vector: Floats


class Tracker:
    def __init__(self, grid: Grid, keys: Ints, rules: Rules | None = None) -> None:
        """`keys` has a number for each series that differs from those of its peers."""
        self.grid, self.rules = grid, rules or Rules()
        self._regressors = regressors = Regressors(len(grid.seasons))
        self._fitted = np.arange(regressors.widths[-1]) < np.array(regressors.widths)[:, None]
        self.rows = Rows(keys, grid, regressors, self.rules)
        self.fleet = Fleet(grid, regressors)

    @property
    def step(self) -> int | None:
        """The last one learnt from."""
        return int(self.fleet.steps[1]) if self.fleet.steps[0] else None

    def _seasons(self, step: int) -> tuple[Floats, Floats]:
        phases, own = self.grid.phases(step), self.rows.own
        fleet = self.fleet.shapes.at(phases)[:, : len(phases)] * own.scale.unit[:, None]
        return own.shapes.at(phases, fleet), fleet.sum(axis=1)

    def _readable(self, bent: Floats) -> Floats:
        return self.rows.own.readable(bent, self.rules.low, self.rules.high)

    def _is_valid(self, readings: Floats) -> Bools:
        return (readings >= self.rules.low) & (readings <= self.rules.high)

    def terms(
        self, step: int, readings: Floats, cover: Cover | None = None, *, shared: bool = True
    ) -> Floats:
        """What these series add to the fleet's sums. A missing reading is NaN.

        With a `cover`, peers are told blurred readings, and these series still hear each other's
        exact ones. Unless `shared`, nothing is told.
        """
        own, faults = self.rows.own, self.rows.faults
        scale, seasons, origins = own.scale, self._seasons(step), own.origins(step)
        given = np.where(np.abs(readings) < LARGEST_READING, readings, np.nan)
        readings = np.where(np.isnan(given), own.origin[:, VALUE], given)
        bases = scale.bend(np.column_stack([origins[..., VALUE], readings]))
        bases, bent = bases[:, :-1], bases[:, -1]
        self._was_faulty = faults.faulty
        faults.watch.see(given, scale.mean, scale.least, faults.shifts.raised)
        usable = self._is_valid(given) & ~faults.faulty & faults.watch.believed
        lead = step - origins[..., STEP]
        x = self._regressors.at(origins, lead, *seasons)
        z = np.where(own.known, (bent - scale.centre) / scale.unit, 0)
        self._now = _Step(step, given, readings, usable, seasons, origins, lead, bases, x, bent, z)
        self._said = self._say(self._now, shared)
        self._told = self._blurred(self._said, cover) if cover and shared else None
        return (self._told or self._said).vector

    def _say(self, now: _Step, shared: bool) -> _Said:
        rows, own, leads = self.rows, self.rows.own, self.rows.leads
        speaks = now.usable & own.known & ~rows.faults.shifts.suspect & shared
        z = within(now.z, LARGEST_Z)
        term = rows.loadings.term(z, speaks.astype(np.float64))
        due = speaks[:, None] & (now.lead[:, :-1] < 2 * LEADS) & (leads.count > 2)
        moved = now.bent[:, None] - now.bases
        missed = moved[:, :-1] - dot(leads.weights[:, :, 0], now.x[:, :-1])
        errors = np.stack([due, due * within(missed / (leads.errors[..., 0] + TINY), 9)], axis=1)
        off = within((moved[:, -1] - own.levels.apart[:, 2]) / own.scale.unit, 4)
        judges = own.known & ~np.isnan(now.given) & shared
        unease = np.column_stack([judges, judges * rows.faults.unease])
        turn = now.number % len(LEADS)
        votes = np.minimum(leads.count[:, turn] / 100, 1) * shared
        sums = Sums(
            float(speaks.sum()),
            *rows.loadings.sums(term),
            np.array([speaks.sum(), off @ speaks]),
            unease.sum(axis=0),
            errors.sum(axis=0),
            np.append(votes.sum(), votes @ leads.weights[:, turn, :3][:, self._fitted]),
        )
        return _Said(z, term, errors, unease, off, sums.packed())

    def _blurred(self, said: _Said, cover: Cover) -> _Told:
        rows, exact, speaks = self.rows, Sums.unpacked(said.vector), said.term.precision > 0
        rows.voice.begin(rows.loadings)
        loadings = rows.voice.loadings
        blur = self.fleet.heard.blur(cover, loadings, speaks)
        rest = (
            rows.implied.rest(self.fleet.signals) if cover.most >= CROWD else rows.implied.variance
        )
        noise = cover.draws * np.sqrt(blur * rest)
        in_crowd, in_throng = cover.chorus >= CROWD, cover.chorus >= THRONG
        # That a reading is wild shows in any fleet, since it has no voice.
        unease = said.unease[:, 1] @ (in_crowd | (rows.faults.watch.wild > 0))
        sums = Sums(
            exact.voices,
            *loadings.sums(loadings.term(said.z + noise, speaks.astype(np.float64)), cover.signals),
            np.array([exact.voices, (said.off + noise) @ speaks]) * in_crowd,
            np.array([exact.unease[0], unease]),
            exact.errors * in_throng,
            exact.weights * in_throng,
        )
        return _Told(said.z + noise, sums.packed())

    def learn(self, total: Floats | None) -> None:
        """Finish the step with the fleet's sums. With None, this node's series are the fleet."""
        now, said, rows, fleet = self._now, self._said, self.rows, self.fleet
        own, leads, scale = rows.own, rows.leads, rows.own.scale
        told = (self._told or said).vector
        sound = total is None or could_hold(total, told)
        total = total if total is not None and sound else told
        sums = Sums.unpacked(total - told + said.vector if self._told else total)
        credible = fleet.signals.update(sums.information, sums.evidence)
        fleet.distrust[0] = max(0.9 * fleet.distrust[0], not (sound and credible))
        speaks, known = said.term.precision > 0, own.known
        peers = (sums.voices - speaks) * credible
        heard = known & (peers > 0.5)

        signals = fleet.signals.without(rows.loadings.loading, said.term)
        shapes = now.seasons[0][:, : len(self.grid.seasons)] / scale.unit[:, None]
        implying = np.column_stack([np.ones(len(known)), signals, within(shapes, LARGEST_Z)])
        implied = dot(implying, rows.implied.fitted)
        blend = leads.blend(heard)
        guess = self._guess(scale.centre + scale.unit * implied, sums, blend, heard)
        # Of two series that part, nobody can say which is wrong.
        self._judge(implied, sums, heard & (peers > 1.5) & (fleet.distrust < 0.1))
        learns = now.usable & ~rows.faults.faulty
        # Forecasts say what a series will read, so they go on following one that has shifted.
        valid_reading, watch = self._is_valid(now.given), rows.faults.watch
        tame = learns | valid_reading & (watch.wild == 0) & ~watch.stuck
        self._look_back(guess, heard, tame)

        turn = now.number % len(LEADS)
        valid = learns[:, None] & (now.lead[:, :-1] < 2 * LEADS)
        moved = now.bent[:, None] - now.bases[:, :-1]
        leads.learn(now.x[:, :-1], moved, blend, valid, now.origins[:, :-1, UNREST], turn)
        phases = self.grid.phases(now.number)
        if credible:
            self._learn_of_fleet(sums, phases, turn)
        # Weights that rest on many readings change slowly, so they are solved for less often.
        due = (scale.count < 200) | (now.number // len(LEADS) % 4 == 0)
        leads.fit(turn, fleet.priors[turn], due)
        due = (scale.count < 100) | (now.number % 4 == 0)
        weight = (learns & known & ~rows.faults.shifts.suspect) * float(credible)
        rows.loadings.learn(said.z, weight * (speaks | heard), fleet.signals, due)
        if self._told:
            believed = fleet.heard.update(Sums.unpacked(total), Sums.unpacked(told))
            rows.voice.loadings.learn(
                self._told.z, weight * speaks * believed, fleet.heard.signals, due
            )
        rows.implied.learn(implying, within(now.z, LARGEST_Z), weight * heard, rows.loadings, due)
        rest = (now.z - dot(implying, rows.implied.fitted)) * scale.unit * heard
        own.learn(now.number, phases, now.readings, tame, learns, now.seasons, rest, leads.unrest)
        if (stands_in := rows.faults.faulty & heard & ~np.isnan(now.given)).any():
            should = self._readable((scale.centre + scale.unit * implied)[:, None])[:, 0]
            scale.stand_in(np.where(stands_in, should, 0), stands_in)
        own.follow(now.number, now.readings, valid_reading & rows.faults.faulty & ~tame)
        own.close(now.number)
        # After a jump in time, the history holds nothing that could be shown.
        fleet.steps[:] = fleet.steps[0] * (self.step == now.number - 1) + 1, now.number

    def _guess(self, implied: Floats, sums: Sums, blend: Floats, heard: Bools) -> Floats:
        """Note what the series should read, before anything is learnt from what they do."""
        now, rows, leads = self._now, self.rows, self.rows.leads
        shares, others = between(now.lead[:, -1]), sums.errors - self._said.errors
        common = within(others[:, 1] / (np.abs(others[:, 0]) + 1), 9) * leads.errors[..., 0]
        now.x[..., self._regressors.implied] = (implied[:, None] - now.bases) * heard[:, None]
        now.x[..., self._regressors.common] = np.column_stack([common, dot(shares, common)])
        guess = now.bases[:, -1:] + dot(np.einsum("nl,nlpw->npw", shares, blend), now.x[:, -1:])
        widths = leads.half_widths(now.lead[:, -1], shares)
        width = np.where(heard, widths[:, EXPECTED], widths[:, FORECAST])
        # A faulty series' last reading says nothing of what it should read.
        faulty = self._was_faulty & (rows.implied.count > 0) & ~np.isnan(now.given)
        expected = np.where(faulty, implied, guess[:, EXPECTED])
        width = np.where(faulty, leads.error[:, -1, EXPECTED] * leads.reach[:, -1, EXPECTED], width)
        taken = now.usable | self._is_valid(now.given) & rows.faults.faulty
        level = np.where(taken, now.bent, guess[:, EXPECTED])
        shown = self._readable(np.hstack([_band(expected, width), guess, _band(level, width)]))
        rows.now = shown[:, 5:]
        rows.now[:, 0] = np.where(taken, now.readings, rows.now[:, 0])
        values = np.where(self._is_valid(now.given), now.given, np.nan)
        rows.history.write(now.number, values, shown[:, :5])
        return guess

    def _judge(self, implied: Floats, sums: Sums, has_peers: Bools) -> None:
        now, faults = self._now, self.rows.faults
        others = sums.unease - self._said.unease
        # Where the fleet is far from its usual level, what it implies is less sure.
        error = (self.rows.implied.error + 1e-9) * np.maximum(np.abs(implied), 1)
        faults.judge(
            (now.z - implied) / error,
            has_peers & ~np.isnan(now.given),
            others[:, 1] / np.maximum(others[:, 0], 1),
        )
        self.rows.history.flag(now.number, faults.raised)

    def _look_back(self, guess: Floats, heard: Bools, seen: Bools) -> None:
        now, rows, step = self._now, self.rows, self._now.number
        surprise = now.bent - guess[:, EXPECTED]
        # Where nobody read at all, the peers' return is news too.
        news = guess[:, EXPECTED] - guess[:, FORECAST] + seen * surprise
        hindsight.close_gaps(rows, self.rules, step, rows.guided, seen | heard, news, FORECAST)
        ends, since = seen & heard & (rows.guided == step - 1), rows.own.origin[:, STEP]
        hindsight.close_gaps(rows, self.rules, step, since, ends, surprise, EXPECTED)
        rows.guided[seen | heard] = step

    def _learn_of_fleet(self, sums: Sums, phases: Ints, turn: int) -> None:
        if sums.shape[0] > 0.5:
            self.fleet.shapes.learn(phases, within(sums.shape[1:] / sums.shape[0], 4), np.ones(1))
        if sums.weights[0] > 0.005:
            start = self._regressors.rules[:3][self._fitted]
            mean = within(sums.weights[1:] / sums.weights[0], 1.5)
            own = Sums.unpacked(self._said.vector)
            # Short of a throng, peers keep their weights to themselves.
            voters = sums.voices if sums.weights[0] > own.weights[0] + 0.005 else own.voices
            self.fleet.priors[turn][self._fitted] = mean + (start - mean) / max(voters, 1)

    def late(self, step: int, readings: Floats) -> None:
        """Take readings of a step that has closed. No peer hears of them."""
        rows, own, last = self.rows, self.rows.own, self.step
        if last is None:
            return
        valid = self._is_valid(readings) & (np.abs(readings) < LARGEST_READING)
        if step > last - min(rows.history.length, self.fleet.steps[0]):
            which = np.flatnonzero(valid)
            hindsight.fill_in(rows, self.rules, step, last, which, readings[which])
        newest = valid & (step > own.origin[:, STEP])
        rows.faults.watch.heard_from(newest, ago=last - step)
        tame = newest & ~rows.faults.watch.is_wild(readings, own.scale.mean)
        readings, sound = np.where(tame, readings, own.origin[:, VALUE]), ~rows.faults.faulty
        phases, seasons, rest = self.grid.phases(step), self._seasons(step), own.origin[:, -1]
        own.learn(step, phases, readings, tame, sound, seasons, rest, rows.leads.unrest)

    def forecast(self, steps: Ints, rows: Ints | slice = ALL) -> Floats:
        """Shape (series, steps, 3): the forecast and its interval, for steps yet to come."""
        own, leads = self.rows.own, self.rows.leads
        blend = leads.blend(np.zeros(len(own.origin), bool))[:, :, FORECAST]
        base = own.scale.bend(own.origin[:, VALUE])
        # What peers have said since a series last read counts too, and fades as a reading would.
        last = self.step or 0
        shown = self.rows.history.guesses[:, last % self.rules.history].astype(np.float64)
        expected, low, high, forecast = np.nan_to_num(own.scale.bend(shown[:, :4])).T
        in_gap = (own.origin[:, STEP] < last) & (self.rows.guided == last)
        kept = hindsight.lasting(self.rows, steps - last) * in_gap[:, None]
        result = np.empty((len(base[rows]), len(steps), 3))
        for place, step in enumerate(steps.tolist()):
            lead = step - own.origin[:, STEP]
            x = self._regressors.at(own.origin[:, None], lead[:, None], *self._seasons(step))
            shares = between(lead)
            middle = base + dot((shares[:, None] @ blend)[:, 0], x[:, 0])
            width = leads.half_widths(lead, shares)[:, FORECAST]
            middle += (keep := kept[:, place]) * (expected - forecast)
            width = np.hypot(keep * (high - low) / 2, np.sqrt(1 - keep**2) * width)
            result[:, place] = self._readable(_band(middle, width))[rows]
        return result

    def past(self, rows: Ints) -> Past:
        count, last = self.fleet.steps.tolist()
        return self.rows.history.between(last + 1 - count, last, rows)
