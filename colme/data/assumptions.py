"""Warnings for streams that break what the algorithms assume."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from colme.data.cells import listing
from colme.data.collecting import Streams
from colme.protocol.arrays import Floats, Ints
from colme.system.textfile import quoted
from colme.system.wording import counted

MIN_SAMPLES = 20
"""Shorter streams say too little about their noise."""
LAGS = 10
STRONG_INFLATION = 1.8
"""How many times the variance of a mean may exceed that of independent samples."""
HEAVY_KURTOSIS = 12.0
"""Gaussian noise has 3, and exponential noise 9."""
SWAY = 2.0
"""A sample that moves a mean by so many standard errors takes it out of the others' interval."""
LOW_SIGMA_RATIO = 1.5
NINES = (99, 99.9, 999, 999.9, 9999, 9999.9, 99999)
SHORT_RATIO = 4
"""With a quarter of the samples, an interval is about twice as wide."""


def warnings_for(
    streams: Streams,
    sigma: float | None,
    *,
    resampled: bool = False,
    cuts: bool = True,
    kept: Callable[[Floats], Floats] = np.asarray,
) -> list[str]:
    """`resampled` streams are drawn with replacement, so have no order and never end.

    What goes wrong depends on whether the algorithm `cuts` links. `kept` gives the samples of a
    stream that its agent does not set aside.
    """
    counts = np.diff(streams.offsets)
    warnings = []
    for at, (column, values) in enumerate(zip(streams.columns, streams.values.T, strict=True)):
        subject = "The samples" if len(streams.columns) == 1 else f"The samples of {column!r}"
        for value, count in dict(_far_repeats(values, streams.offsets[:-1], counts)).items():
            warnings.append(
                f"{subject} hold {value:.15g} {count:,} times, far from the other values. If it "
                f"means that there is no sample, pass --missing {value:.15g}."
            )
        swaying = _swaying(streams, at, kept)
        for warning in _noise_warnings(values, counts, sigma, resampled, cuts, swaying):
            warnings.append(f"{subject} {warning}")
    usual = float(np.median(counts))
    short = [streams.names[agent] for agent in np.flatnonzero(counts * SHORT_RATIO < usual)]
    if short and cuts and not resampled:
        warnings.append(
            f"Under a quarter of the usual {usual:,.0f} samples came from "
            f"{counted(len(short), 'agent')}: {listing(short)}. Links to a short stream are "
            "rarely cut, so it can join classes that differ. Consider leaving those out."
        )
    return warnings


def _far_repeats(values: Floats, starts: Ints, counts: Ints) -> Iterator[tuple[float, int]]:
    """Agents' least and greatest values that repeat far from the rest, as a logger's -999 does."""
    low, high = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
    is_inner = (values > low.repeat(counts)) & (values < high.repeat(counts))
    inner, size = np.where(is_inner, values, np.nan), np.add.reduceat(is_inner, starts)
    least, most = np.fmin.reduceat(inner, starts), np.fmax.reduceat(inner, starts)
    for extreme, gap in ((low, least - low), (high, high - most)):
        times = np.where(np.isin(np.abs(extreme), NINES), 1, np.where(size < 10, 20, 5))
        times = np.where((extreme <= -99) & (least >= 0), 0.1, times)  # Nothing else is negative.
        is_far = (size > 1) & (most > least) & (gap > times * (most - least))
        repeats = np.add.reduceat(values == extreme.repeat(counts), starts) * is_far
        for value, _ in Counter(extreme[is_far].tolist()).most_common(3):
            far, everywhere = int(repeats[extreme == value].sum()), int((values == value).sum())
            if everywhere > 1 and far * 2 > everywhere:
                yield value, everywhere
    # These may hide behind another such value, or be all that a dead sensor gave.
    for value, count in Counter(values[np.isin(np.abs(values), NINES[2:])].tolist()).items():
        if 1 < count == np.count_nonzero(np.abs(values - value) < abs(value) / 5):
            yield value, count


def _swaying(streams: Streams, column: int, kept: Callable[[Floats], Floats]) -> Iterator[str]:
    """In words, the samples that each sway their agent's mean, and are not set aside."""
    for name, stream in zip(
        streams.names, np.split(streams.values, streams.offsets[1:-1]), strict=True
    ):
        if _sways(stream[:, column]) and (found := _sways(kept(stream)[:, column])):
            value, without, mean = found
            change = f"from {without:.4g} to {mean:.4g}"
            yield f"a single {value:g} moves the mean of {quoted(name)} {change}"


def _sways(values: Floats) -> tuple[float, float, float] | None:
    """The farthest value, and the mean without and with it, if those differ by over SWAY."""
    if len(values) < MIN_SAMPLES:
        return None
    mean = values.mean()
    farthest = np.abs(values - mean).argmax()
    others = np.delete(values, farthest)
    if 0 < SWAY * others.std(ddof=1) / np.sqrt(len(others)) < abs(mean - others.mean()):
        return values[farthest], others.mean(), mean
    return None


def _noise_warnings(
    values: Floats,
    counts: Ints,
    sigma: float | None,
    resampled: bool,
    cuts: bool,
    swaying: Iterator[str],
) -> list[str]:
    harm = "links between equal means may be cut" if cuts else "estimates seem surer than they are"
    starts = np.cumsum(counts) - counts

    def sums(terms: Floats) -> Floats:
        return np.add.reduceat(terms, starts)

    # Measured from its first sample, a constant stream is exactly zero, with no rounding noise.
    noise = values - values[starts].repeat(counts)
    noise -= (sums(noise) / counts).repeat(counts)
    squares = sums(noise**2)
    warnings = []
    freedom = int((counts - 1).sum())
    if sigma is not None and freedom >= MIN_SAMPLES:
        measured = float(np.sqrt(squares.sum() / freedom))
        if measured > LOW_SIGMA_RATIO * sigma:
            warnings.append(
                f"have a deviation of {measured:.3g}, far above --sigma {sigma:g}, so {harm}. "
                "Raise --sigma, or leave it out to estimate it."
            )
    measurable = (counts >= MIN_SAMPLES) & (squares > 0)
    if not measurable.any():
        return warnings
    noise /= np.sqrt(np.where(measurable, squares, np.inf) / counts).repeat(counts)
    total = int(counts[measurable].sum())
    # Products across two agents' streams are zero on average, so they may stay in the sums.
    products = np.cumsum([noise[lag:] @ noise[:-lag] for lag in range(1, LAGS + 1)])
    inflations = 1 + 2 * products / total
    by_chance = 1 + 8 * np.sqrt(np.arange(1, LAGS + 1) / total)
    inflation = float(inflations[inflations > by_chance].max(initial=1))
    if inflation > STRONG_INFLATION and not resampled:
        warnings.append(
            f"are correlated in time: a mean's variance is at least {inflation:.1f} times what "
            f"the intervals assume, so {harm}. Thin or average the rows."
        )
    kurtosis = float(np.square(np.square(noise)).sum() / total)
    # Rare ones among zeros have a high kurtosis, but are bounded.
    two_valued = ((values == values.min()) | (values == values.max())).all()
    if kurtosis <= HEAVY_KURTOSIS or two_valued:
        return warnings
    tails = f"have very heavy tails (kurtosis {kurtosis:.0f}; Gaussian noise has 3)"
    if cuts:
        warnings.append(
            f"{tails}, so {harm}. Look for faulty readings, or pass --width fourth-moment."
        )
    elif example := next(swaying, None):
        # With no cut to go wrong, the tails harm only the means that they sway.
        warnings.append(f"{tails}: {example}. If such values are faults, pass --valid LOW:HIGH.")
    return warnings
