"""Convert the calibration of prediction intervals to a document and back."""

import numpy as np

from onetrunk.model.intervals import LEVELS, IntervalCalibration
from onetrunk.model.serialization.document import Document, get_array, get_value, require


def intervals_to_document(intervals: IntervalCalibration | None) -> Document | None:
    """Return the document of `intervals`."""
    if intervals is None:
        return None
    return {
        "centers": intervals.centers,
        "scales": intervals.scales,
        "quantiles": intervals.quantiles,
        "is_non_negative": intervals.is_non_negative,
    }


def intervals_from_document(document: Document | None) -> IntervalCalibration | None:
    """Return the validated calibration in `document`."""
    if document is None:
        return None
    centers = get_array(document, "centers", float, None)
    require(len(centers) and np.isfinite(centers).all(), "'centers'")
    scales = get_array(document, "scales", float, len(centers))
    require(np.isfinite(scales).all() and scales.min() > 0, "'scales'")
    quantiles = get_array(document, "quantiles", float, len(LEVELS))
    require(np.isfinite(quantiles).all(), "'quantiles'")
    is_non_negative = get_value(document, "is_non_negative", bool)
    return IntervalCalibration(centers, scales, quantiles, is_non_negative)
