"""What the parts of tracking share: state as named arrays, and means that fade."""

from collections.abc import Iterator, Mapping

import numpy as np

from colme.protocol.arrays import Array, Bools, Floats, Ints

ALL = slice(None)
TINY = 1e-100
"""Keeps a quotient finite where a series has never moved."""


class Part:
    """Its public arrays, and those of the parts that it holds, are all that it remembers."""

    def _arrays(self, prefix: str = "") -> Iterator[tuple[str, "Part", str]]:
        for name, value in vars(self).items():
            if isinstance(value, Part) and not name.startswith("_"):
                yield from value._arrays(f"{prefix}{name}.")
            elif isinstance(value, np.ndarray) and not name.startswith("_"):
                yield prefix + name, self, name

    def save(self) -> dict[str, Array]:
        return {key: getattr(part, name) for key, part, name in self._arrays()}

    def restore(self, saved: Mapping[str, Array], prefix: str = "") -> None:
        for key, part, name in self._arrays(prefix):
            setattr(part, name, np.array(saved[key]))

    def copy_rows(self, rows: Ints, saved: Mapping[str, Array], saved_rows: Ints) -> None:
        for key, array in self.save().items():
            array[rows] = saved[key][saved_rows]


def fade(mean: Floats, value: Floats | Bools, rate: Floats | float) -> None:
    """Move a mean towards a finite value, in place. A rate of 0 leaves it."""
    mean += rate * (value - mean)


def within(value: Floats, bound: Floats | float) -> Floats:
    clipped: Floats = np.minimum(np.maximum(value, -bound), bound)
    return clipped


def ridge(gram: Floats, strength: Floats | float, prior: Floats) -> Floats:
    """Least squares that lean on `prior`, over as many regressors as it has. The target is last."""
    width = prior.shape[-1]
    left = gram[:, :width, :width] + strength * np.eye(width)
    right = gram[:, :width, -1] + strength * prior
    return np.linalg.solve(left, right[..., None])[..., 0].astype(np.float64, copy=False)
