"""Gauss-Legendre quadrature on [0, 1], which integrates a product's Shapley weights exactly."""

from functools import cache

import numpy as np

from onetrunk.utils.typing import Float64Array


@cache
def compute_quadrature(factor_count: int) -> tuple[Float64Array, Float64Array]:
    """Return points and weights that are exact for polynomials of degree below `factor_count`."""
    points, weights = np.polynomial.legendre.leggauss(max(1, (factor_count + 1) // 2))
    return (points + 1) / 2, weights / 2
