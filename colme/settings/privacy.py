"""The promise that --privacy makes, and the runs that cannot keep it."""

from collections.abc import Iterable, Iterator

from colme.protocol import limits
from colme.protocol.control import Promise
from colme.protocol.ranges import parse_ranges
from colme.protocol.traits import Traits
from colme.settings.experiment import Settings
from colme.settings.groups import EstimateSettings
from colme.settings.models import ModelSettings

REREADING = (
    "with --privacy, a node's --input file needs --state: a restart would read it again, and "
    "release its samples twice"
)


def range_conflicts(valid: str | None) -> Iterator[str]:
    """The noise is in proportion to the range."""
    ends = [abs(end) for pair in parse_ranges(valid or ":") for end in pair]
    if max(ends) > limits.MAX_PRIVATE_SAMPLE:
        yield (
            f"--privacy needs --valid LOW:HIGH with both ends, within "
            f"{limits.MAX_PRIVATE_SAMPLE:g} of zero, since the noise follows from that range"
        )


def privacy_conflicts(
    model: ModelSettings, test: str, algorithm: str, traits: Traits
) -> Iterator[str]:
    if model.has_model or traits.takes_rows:
        asked = "--features" if model.features else "--cycle" if model.cycle else algorithm
        yield f"--privacy covers means, and a model's messages give rows away; drop it, or {asked}"
    if not traits.allows_privacy:
        yield f"{algorithm} cannot allow for the noise of --privacy; use mix-colme or b-colme"
    if test == "joint" and traits.cuts:
        yield "--test joint assumes sub-Gaussian noise, unlike that of --privacy; use --test paper"


def family_conflicts(asked: EstimateSettings, weights: Iterable[str] = ()) -> Iterator[str]:
    named = {
        **{f"--{kind}-column": True for kind in weights},
        "--kind": any(not entry.endswith("plain") for entry in asked.kind),
        "--quantiles": bool(asked.quantiles),
        "--half-life": bool(asked.half_life),
        "--valid METRIC=LOW:HIGH": isinstance(asked.valid, tuple),
    }
    for flag in filter(named.get, named):
        yield f"--privacy covers plain means in one range, so it cannot go with {flag}; drop one"


def strictest(older: Promise | None, newer: Promise | None) -> Promise | None:
    """The least ε. The range stays, since sums that are not yet released were clamped to it."""
    if not (older and newer):
        return older or newer
    return Promise(epsilon=min(older.epsilon, newer.epsilon), valid=older.valid or newer.valid)


def promise_in(settings: Settings, held: Promise | None) -> Promise | None:
    """That of a node which brings `held` to this run."""
    epsilon = settings.estimates.privacy or (held and held.epsilon)
    valid = settings.estimates.common_range
    return strictest(held, Promise(epsilon=epsilon, valid=valid)) if epsilon else None


def promise_conflicts(held: Promise | None, settings: Settings, traits: Traits) -> Iterator[str]:
    """Why a node that brings `held` cannot be private in this run, though it must."""
    if not (promise := promise_in(settings, held)):
        return
    if held and not settings.schedule.live:
        yield (
            "a node's own --privacy is for a live run, and this is an experiment, whose nodes "
            "report exact figures; start the coordinator with --live"
        )
    yield from privacy_conflicts(
        settings.learning, settings.links.test, settings.method.algorithm, traits
    )
    yield from family_conflicts(settings.estimates)
    yield from range_conflicts(promise.valid)
    if (ranges := len(parse_ranges(promise.valid or ":"))) not in (1, settings.dimensions):
        yield (
            f"the node's --valid has {ranges} ranges, and the run's samples {settings.dimensions} "
            "coordinate(s)"
        )
