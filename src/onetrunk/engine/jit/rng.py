"""Random draws inside kernels. The state is one uint64, in an array."""

from typing import Any

import numpy as np

from onetrunk.engine.jit.decorators import inline, to_unsigned
from onetrunk.utils.typing import Array

RANDOM_INT_LIMIT = 1 << 31


@inline
def next_random_int(state: Array) -> Any:
    """A whole number below `RANDOM_INT_LIMIT`, by SplitMix64."""
    state[0] += to_unsigned(0x9E3779B97F4A7C15)
    bits = (state[0] ^ (state[0] >> to_unsigned(30))) * to_unsigned(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> to_unsigned(27))) * to_unsigned(0x94D049BB133111EB)
    return np.int64(bits >> to_unsigned(33))


@inline
def sample_feature(features: Array, n_drawn: int, state: Array) -> None:
    """Swap a random one of the features not yet drawn into place `n_drawn`."""
    other = n_drawn + next_random_int(state) % (len(features) - n_drawn)
    features[n_drawn], features[other] = features[other], features[n_drawn]
