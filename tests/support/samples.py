"""Seeded arrays for tests of kernels."""

from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]

# Longer than a vector, so that both a whole one and a tail meet them.
SPECIAL = np.array(
    [np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 0.5, -0.5, 2.5, 3, -3, 6, 30, -30] * 2, "f4"
)


class Samples:
    def __init__(self, seed: int = 0) -> None:
        self.random = np.random.default_rng(seed)

    def normal(self, *shape: int, dtype: npt.DTypeLike = "f4") -> Array:
        return np.array(self.random.standard_normal(shape), dtype)

    def complex(self, *shape: int, dtype: npt.DTypeLike = "f4") -> Array:
        """`dtype` is that of the parts."""
        return np.array(self.normal(*shape, dtype=dtype) + 1j * self.normal(*shape, dtype=dtype))

    def uniform(self, low: float, high: float, *shape: int, dtype: npt.DTypeLike = "f4") -> Array:
        return np.array(self.random.uniform(low, high, shape), dtype)

    def integers(self, low: int, high: int, *shape: int, dtype: npt.DTypeLike = "i8") -> Array:
        return np.array(self.random.integers(low, high, shape), dtype)

    def shape(self, rank: int) -> list[int]:
        return [int(self.random.choice([1, 2, 3, 5, 17])) for _ in range(rank)]

    def thinned(self, shape: list[int]) -> list[int]:
        """A shape that broadcasts to `shape`."""
        return [size if self.random.random() < 0.6 else 1 for size in shape]
