"""Laplace noise on whole numbers. On floats, the low bits of a noisy sum would give it away."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, Protocol

import numpy as np

from colme.protocol import randomness
from colme.protocol.arrays import Ints
from colme.protocol.errors import InputError


class Laplace(Protocol):
    def __call__(self, sums: Ints, agents: Ints, round_number: int) -> Ints:
        """These agents' rows of sums, each plus a k drawn with odds of exp(−|k| / scale)."""


def require_opendp() -> None:
    if find_spec("opendp") is None:
        raise InputError(
            "--privacy in a live run needs OpenDP on each node; install colme with its extra "
            "`privacy`, or run: pip install opendp"
        )


def secure_laplace(scale: float) -> Laplace:
    """OpenDP's exact sampler, whose bits come from the system's secure source."""
    require_opendp()
    from opendp import domains, measurements, metrics, mod  # Large, so loaded only here.

    mod.enable_features("contrib")
    numbers = domains.vector_domain(domains.atom_domain(T="i64"))
    blur: Callable[[list[int]], Any] = measurements.make_laplace(
        numbers, metrics.l1_distance(T="i64"), scale
    )

    def add(sums: Ints, agents: Ints, round_number: int) -> Ints:
        return np.array(blur(sums.ravel().tolist()), np.int64).reshape(sums.shape)

    return add


def seeded_laplace(scale: float, seed: int) -> Laplace:
    """For experiments, which must repeat. It hides nothing from whoever knows the seed."""

    def add(sums: Ints, agents: Ints, round_number: int) -> Ints:
        keys = agents[:, None], np.arange(sums.shape[1]), round_number
        bits = randomness.hashes(seed, randomness.Purpose.PRIVACY, *keys)
        # The difference of two geometric draws.
        up, down = (
            (-scale * np.log(randomness.uniform(randomness.mix(bits, side)))).astype(np.int64)
            for side in (0, 1)
        )
        noisy: Ints = sums + up - down
        return noisy

    return add
