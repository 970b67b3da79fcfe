"""Quantiles of Student's t."""

from statistics import NormalDist

import numpy as np

from colme.protocol.arrays import Floats


def student_quantile(level: float, freedom: Floats) -> Floats:
    """The t within which a share `level` lies. Fractions of a degree of freedom are dropped."""
    normal = NormalDist().inv_cdf((1 - level) / 2)
    whole = np.floor(np.clip(freedom, 1, 1e9))
    many = np.maximum(whole, 3)
    # An approximation from three degrees of freedom on, and exact below.
    rate = (many - 1.5 + 0.15 / (many - 1) ** 2) / (many - 1) ** 2
    quantiles: Floats = np.sqrt(many * np.expm1(normal**2 * rate))
    quantiles[whole == 1] = np.tan(np.pi / 2 * level)
    quantiles[whole == 2] = level * np.sqrt(2 / (1 - level**2))
    return quantiles
