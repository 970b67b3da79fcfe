"""Learning the fleet's prior: what an agent makes of the means that it hears, and what it adds.

Centres travel themselves, and each agent moves them by a Newton step on its own rows, so they are
exact whatever scale each agent works in. The information and the scatter travel as means.
"""

from typing import NamedTuple

import numpy as np

from colme.estimate.algebra import dot, product_trace
from colme.estimate.models.posterior import Parts, Prior, shares_of
from colme.protocol.arrays import Floats

ROUNDNESS = 0.1
"""The share of the spread that is the same in every direction, however large the fleet."""
ROUND_AGENTS = 1.0
"""For each coefficient, how many agents' worth that is beyond it."""
LEANING = 4.0
"""Each part leans on the centre of all with the weight of this many agents."""
NUDGE = 0.3
MAX_SURPRISE = 4.0
"""No agent counts for more than one whose squared residual is this many times the usual."""
SURENESS = 4.0
MAX_SPEEDUP = 8.0
START = 0.3
LEAST_SPREAD = 1e-12


class Fleet(NamedTuple):
    """Means over the agents that have rows."""

    weights: Floats
    centres: Floats
    information: Floats
    scatter: Floats


def first_prior(size: int, directions: Floats, vague: Floats) -> Prior:
    """Before anything is heard. The parts start apart, in the same places for everybody."""
    parts, width = directions.shape
    spread = np.eye(width) * vague[-1] * START
    return Prior(
        np.full((size, parts), 1 / parts),
        np.tile(directions * np.sqrt(vague[-1] * START), (size, 1, 1)),
        np.tile(spread, (size, 1, 1)),
        np.zeros((size, width, width)),
    )


def prior_of(fleet: Fleet, witnesses: Floats, vague: Floats) -> tuple[Prior, Fleet]:
    """Also the fleet with its information made sound. `vague` has the variances of a centre."""
    width = len(vague)
    values, vectors = np.linalg.eigh(fleet.information)
    values = np.maximum(values, 0)
    information = (vectors * values[:, None]) @ vectors.swapaxes(1, 2)
    # The Σ with ΣQΣ = scatter: a minorise-maximise step, which is far quicker than EM's.
    least = 1e-4 * np.median(values, axis=1, keepdims=True) + 1e-9 * values[:, -1:] + 1e-6
    root = np.sqrt(values + least)[:, None]
    white, back = vectors * root, vectors / root
    squares, turned = np.linalg.eigh(white.swapaxes(1, 2) @ fleet.scatter @ white)
    sizes, back = np.sqrt(np.maximum(squares, 0)), back @ turned
    spread = (back * sizes[:, None]) @ back.swapaxes(1, 2)

    # Levels often differ far more than slopes do, so the intercept has no say in their size.
    variances = np.diagonal(spread, axis1=1, axis2=2)
    rounded = np.tile(variances[:, 1:].sum(axis=1, keepdims=True) / max(width - 1, 1), width)
    rounded[:, 0] = np.maximum(rounded[:, 0], variances[:, 0])
    roundness = ROUNDNESS + (1 - ROUNDNESS) / (1 + witnesses / (ROUND_AGENTS * width))
    spread *= (1 - roundness)[:, None, None]
    spread += (roundness[:, None] * rounded + LEAST_SPREAD)[:, None] * np.eye(width)
    # A spread of 0 would never grow again, so it keeps what the rows cannot rule out.
    unsure = 1 / (SURENESS * witnesses[:, None] * values + 1 / (START * vague[-1]))
    spread += (vectors * unsure[:, None]) @ vectors.swapaxes(1, 2)
    centre_error = np.linalg.inv(information * witnesses[:, None, None] + np.diag(1 / vague))
    weights = fleet.weights + 1e-3
    weights /= weights.sum(axis=1, keepdims=True)
    return Prior(weights, fleet.centres, spread, centre_error), fleet._replace(
        information=information
    )


def contribution_of(
    fleet: Fleet,
    prior: Prior,
    parts: Parts,
    own: Floats,
    witnesses: Floats,
    directions: Floats,
    vague: Floats,
) -> Fleet:
    """What to send, where the agent's rows have the share `own`."""
    spread, information = prior.spread, parts.information
    # Parts that coincide never split by themselves, so each is nudged its own way.
    deviations = np.sqrt(np.diagonal(spread, axis1=1, axis2=2))[:, None]
    nudges = NUDGE * dot(parts.residuals, directions * deviations) / np.sqrt(len(vague))
    shares = shares_of(np.log(prior.weights) + parts.fits / 2 + nudges)
    surprise = dot(parts.residuals, parts.moves)
    learnt = spread @ information
    usual = MAX_SURPRISE * (product_trace(spread, information) + 1)[:, None]
    influence = own[:, None] * shares * usual / np.maximum(surprise, usual)

    kept, mine = (1 - own)[:, None, None], influence.sum(axis=1)[:, None, None]
    everyone = kept * fleet.information + mine * information
    # A centre that was fitted to these very agents is nearer to them than the truth is.
    scatter = (parts.moves * influence[..., None]).swapaxes(1, 2) @ parts.moves
    scatter += mine * learnt @ prior.centre_error @ learnt.swapaxes(1, 2)

    # Where rows say little the spread would take hundreds of rounds to settle, so its size is
    # sped up to the pace of Newton's method.
    from_centres = product_trace(information @ prior.centre_error @ information, spread)
    excess = dot(influence, surprise) + mine[:, 0, 0] * (
        from_centres - product_trace(spread, information)
    )
    told = np.maximum(product_trace(spread, everyone), 1e-9)
    speedup = np.clip(2 * len(vague) / told - 2, 0, MAX_SPEEDUP)
    scatter = (kept * fleet.scatter + scatter) * (1 + speedup * excess / told).clip(0.3, 3)[
        :, None, None
    ]

    each = (1 / witnesses)[:, None, None]
    weights = prior.weights[..., None]
    gaps = prior.weights[:, None] @ prior.centres - prior.centres
    leaning = LEANING * each * gaps @ everyone - weights * each * prior.centres / vague
    gradients = influence[..., None] * parts.residuals + own[:, None, None] * leaning
    curvature = (kept * weights)[..., None] * fleet.information[:, None]
    curvature += influence[..., None, None] * information[:, None]
    curvature += (LEANING * each * everyone)[:, None]
    curvature += (weights * each)[..., None] * np.diag(1 / vague)
    steps = np.linalg.solve(curvature, gradients[..., None])[..., 0]
    return Fleet(
        kept[:, 0] * fleet.weights + own[:, None] * shares,
        prior.centres + steps,
        everyone,
        scatter,
    )
