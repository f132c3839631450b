"""Synthetic data sets for examples and tests."""

import numpy as np

from onetrunk.utils.param_validation import integer_range, validate_parameter

_FRAME_COUNT = 128


def make_cylinder_bell_funnel(
    n_per_class: int = 266, random_state: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Generate Saito's (1994) cylinder-bell-funnel time series classification problem.

    Each series is standard normal noise plus one shape with a random onset, length and height.
    A cylinder is a rectangular pulse, a bell is a rising ramp, and a funnel is a falling ramp.

    Parameters
    ----------
    n_per_class : int, default=266
        Number of series of each of the three classes.
    random_state : int or None, default=None
        Seed of the random number generator.

    Returns
    -------
    X : ndarray of shape (3 * n_per_class, 1, 128)
        The series, in random order.
    y : ndarray of shape (3 * n_per_class,)
        The class of each series: "cylinder", "bell" or "funnel".

    Examples
    --------
    >>> from onetrunk import make_cylinder_bell_funnel
    >>> X, y = make_cylinder_bell_funnel(10, random_state=0)
    >>> X.shape, sorted(set(y.tolist()))
    ((30, 1, 128), ['bell', 'cylinder', 'funnel'])
    """
    validate_parameter("n_per_class", n_per_class, integer_range(1))
    rng, series_count = np.random.default_rng(random_state), 3 * n_per_class
    labels = rng.permutation(series_count) % 3
    onset = rng.integers(16, 32, (series_count, 1), endpoint=True)
    length = rng.integers(32, 96, (series_count, 1), endpoint=True)
    ramp = (np.arange(1, _FRAME_COUNT + 1) - onset) / length
    signal = np.choose(labels[:, None], [np.ones_like(ramp), ramp, 1 - ramp])
    height = rng.normal(6, 1, (series_count, 1)) * ((ramp >= 0) & (ramp <= 1))
    series = height * signal + rng.normal(size=signal.shape)
    return series[:, None], np.array(["cylinder", "bell", "funnel"])[labels]
