"""One round of mix-colme: combine the messages, read off the estimate, add the own samples."""

from collections.abc import Mapping, Sequence

import numpy as np

from colme.estimate.algorithm import Algorithm, Field, Inbox, Step, Summary
from colme.estimate.mix import gossip, private, wire
from colme.estimate.mix.combining import combine
from colme.estimate.mix.noise import Own, noise_of, noise_statistics
from colme.estimate.mix.outcome import Outcome
from colme.estimate.mix.posterior import decide, read
from colme.estimate.mix.prior import place_of, prior_statistics
from colme.estimate.mix.start import start_prior, unconfirmed
from colme.estimate.mix.topics import WIDTH, Census, Fleet, pack, unpack
from colme.estimate.mix.view import view_of
from colme.protocol.arrays import Array, Floats
from colme.protocol.traits import Traits


class MixColme(Algorithm):
    traits = Traits(cuts=False, pools_by_prior=True, settle=50)
    defends_itself = True

    def initial_state(self) -> dict[str, Array]:
        """What each agent last heard, and how many samples it had then."""
        hosted, dimensions = len(self.setup.ids), self.setup.settings.dimensions
        return {"heard": np.zeros((hosted, dimensions, WIDTH)), "count": np.zeros(hosted)}

    def fields(self) -> Sequence[Field]:
        return wire.fields(self.setup.settings.dimensions)

    @np.errstate(under="ignore")
    def step(self, round_number: int, own: Summary, inbox: Inbox) -> Step:
        settings = self.setup.settings
        mine = Own.of(own, sigma_known=own.noisy or settings.told_sigma is not None)
        degree = inbox.degree.repeat(settings.dimensions)
        heard = self._hear(inbox)
        fleet = unpack(heard)
        vouched = start_prior(fleet, own, inbox)
        leak = gossip.leak_of(fleet.census)
        # A live run's `agents` is only a guess.
        size = fleet.census.size if settings.live else self.setup.sizes.repeat(settings.dimensions)
        audience = gossip.audience_of(np.maximum(size, degree + 1), degree, leak)

        noise = noise_of(mine, fleet, audience.witnesses)
        place = place_of(mine, noise, fleet, audience.witnesses)
        view = view_of(fleet, noise, place, audience, sigma_known=mine.sigma_known)
        reading = read(fleet, noise, place, view)
        decision = decide(reading, fleet, noise, place, view, leak)
        self._outcome = Outcome(mine, fleet, noise, view, decision)
        if settings.privacy and not own.noisy:
            self._outcome = private.read_exactly(mine, fleet, audience, settings)

        census = Census(
            np.sign(mine.samples),
            self._age(mine, fleet),
            2.0 * self.setup.ranks.repeat(settings.dimensions) + 1,
            ((mine.samples > 1) & ~noise.stuck).astype(float),
            *decision.tally,
        )
        # A fit that starts from one agent alone is too narrow, and slow to widen.
        voice = (mine.samples > 0) & ~noise.stuck & ((degree > 0) | (fleet.whole.weight > 0))
        voice &= vouched & ~(decision.unusual & unconfirmed(mine, fleet))
        fits = prior_statistics(mine, noise, fleet, place, voice, reading.ordinary)
        statistics = pack((census, *noise_statistics(mine, fleet), *fits), len(leak))
        if own.noisy and not settings.privacy:
            private.abstain(unpack(statistics))
        sent = gossip.blend(heard, statistics, leak)
        unpack(sent).census.age[:] = census.age
        self.state["count"] = own.count.copy()
        estimate = self._outcome.estimate().reshape(own.mean.shape)
        return Step(estimate, wire.encode(sent, len(estimate)))

    def _hear(self, inbox: Inbox) -> Floats:
        """Shape (WIDTH, rows). An agent that hears nobody goes on with what it last heard."""
        heard, self.suspect_links = combine(inbox, self.setup.settings.dimensions)
        if (deaf := inbox.degree == 0).any():
            heard[:, deaf] = gossip.fade(self.state["heard"][deaf].transpose(2, 0, 1).copy())
        self.state["heard"] = heard.transpose(1, 2, 0)
        return heard.reshape(WIDTH, -1)

    def _age(self, own: Own, fleet: Fleet) -> Floats:
        """A round more than the neighbours', cut by the share of samples that came or went."""
        before = self.state["count"].repeat(self.setup.settings.dimensions)
        kept = (np.minimum(before, own.samples) + 1e-9) / (np.maximum(before, own.samples) + 1e-9)
        age: Floats = (fleet.census.age + (fleet.census.weight > 0)) * kept
        return age

    @np.errstate(under="ignore")
    def columns(self) -> Mapping[str, Array]:
        outcome, shape = self._outcome, (len(self.setup.ids), -1)
        estimate, half_width = outcome.estimate(), outcome.half_width(self.setup.settings.level)
        columns = {
            "pooled_low": (estimate - half_width).reshape(shape),
            "pooled_high": (estimate + half_width).reshape(shape),
            "own_share": outcome.own_share().reshape(shape),
        }
        for name, raised in outcome.flags().items():
            columns[name] = raised.reshape(shape).max(axis=1).astype(float)
        return columns
