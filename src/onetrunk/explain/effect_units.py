"""The units in which a reason states a contribution."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from onetrunk.model.scorecard.card import Scorecard
from onetrunk.utils.typing import Array

_SIGNIFICANT_DIGITS = 3


class EffectUnit(NamedTuple):
    """Converts contributions to rounded numbers, so that few distinct ones need formatting."""

    convert: Callable[[Array], Array]
    template: str
    quantity: str = ""  # what a contribution to a class changes, if the unit does not imply it


def _round_significant(values: Array) -> Array:
    steps = 10 ** (np.floor(np.log10(np.abs(values))) + 1 - _SIGNIFICANT_DIGITS)
    return np.rint(values / steps) * steps


AMOUNT = EffectUnit(_round_significant, "{:+,.12g}")
FACTOR = EffectUnit(lambda values: np.exp(values).round(3), "× {:.3f}")
SCORE = EffectUnit(lambda values: values.round(2), "{:+z.2f}", "score")
PERCENTAGE_POINTS = EffectUnit(
    lambda values: (100 * values).round(1), "{:+z.1f} points", "probability"
)


def select_card_unit(card: Scorecard) -> EffectUnit:
    """Return the unit in which `card` prints its lines."""
    if card.point_scale:
        return EffectUnit(lambda values: np.rint(card.points_per_score * values), "{:+z.0f} points")
    return {"identity": AMOUNT, "log": FACTOR}.get(card.link, SCORE)
