"""Convert a fitted TClass classifier to and from its document in a model file."""

from collections.abc import Callable
from typing import Any

import numpy as np

from onetrunk.data.schema import Column
from onetrunk.engine.time_series.centroid_search import MAX_CENTROIDS
from onetrunk.estimators.classifier import BaseClassifier
from onetrunk.estimators.persistence import estimator_from_document, estimator_to_document
from onetrunk.estimators.tclass.description import (
    RunDescription,
    find_readable_structure,
    find_region_splits,
)
from onetrunk.estimators.tclass.extraction import EventExtractor
from onetrunk.estimators.tclass.runs import Run, TClassState
from onetrunk.estimators.tclass.segmentation import Segmentation
from onetrunk.exceptions import ModelFileError
from onetrunk.model.class_labels import sort_classes
from onetrunk.model.event_regions import EVENT_KINDS, EventRegions
from onetrunk.model.serialization.document import (
    get_index,
    get_list,
    get_value,
    is_of_type,
    require,
)
from onetrunk.model.serialization.schema import column_from_document, column_to_document
from onetrunk.utils.typing import Array


def state_to_document(state: TClassState) -> dict[str, Any]:
    """Return the document of `state`. Raise `ModelFileError` if it contains user code."""
    if not all(isinstance(kind, str) for kind in state.extractor.kinds):
        raise ModelFileError("a model file cannot store a function in events: use pickle")
    target = Column(state.target_name, "categorical", tuple(state.classes.tolist()))
    return {
        "channels": list(state.extractor.channels),
        "named": state.extractor.has_channel_names,
        "target": column_to_document(target),
        "segmentations": [_segmentation_to_document(run.segmentation) for run in state.runs],
        "estimators": [estimator_to_document(run.estimator) for run in state.runs],
        "bounds": list(state.description.bounds.values()) if state.description else [],
    }


def state_from_document(
    document: dict[str, Any], make_extractor: Callable[[tuple[str, ...], bool], EventExtractor]
) -> TClassState:
    """Validate and load `document`. `make_extractor` takes `channels` and `has_channel_names`."""
    channels = tuple(get_list(document, "channels", str))
    extractor = make_extractor(channels, get_value(document, "named", bool))
    target = column_from_document(get_value(document, "target", dict))
    classes = sort_classes(target, np.arange(len(target.categories)))[1]
    segmentations = get_list(document, "segmentations", dict)
    estimators = get_list(document, "estimators", dict)
    require(0 < len(segmentations) == len(estimators), "run count")
    runs = [
        Run(
            _segmentation_from_document(segmentation, extractor), estimator_from_document(estimator)
        )
        for segmentation, estimator in zip(segmentations, estimators, strict=True)
    ]
    for segmentation, estimator in runs:
        require(
            isinstance(estimator, BaseClassifier) and estimator.n_outputs_ == 1, "run estimator"
        )
        require(segmentation.feature_count == estimator.n_features_in_, "feature count of a run")
        require(set(estimator.classes_) <= set(classes), "classes of a run")
    description = _description_from_bounds(get_list(document, "bounds", np.ndarray), runs)
    return TClassState(extractor, target.name, classes, runs, description)


def _segmentation_to_document(segmentation: Segmentation) -> dict[str, Any]:
    return {
        "global_columns": segmentation.global_indices,
        "regions": [_regions_to_document(regions) for regions in segmentation.regions],
    }


def _segmentation_from_document(
    document: dict[str, Any], extractor: EventExtractor
) -> Segmentation:
    indices = get_list(document, "global_columns", int)
    require(all(0 <= i < len(extractor.global_features) for i in indices), "'global_columns'")
    regions = get_list(document, "regions", dict)
    return Segmentation(extractor, indices, [_regions_from_document(r, extractor) for r in regions])


def _regions_to_document(regions: EventRegions) -> dict[str, Any]:
    # Lists, because one archive entry for each of a thousand small arrays would be slow.
    return {
        "channel": regions.channel_index,
        "kind": regions.kind_index,
        "centroids": regions.centroids.tolist(),
        "scale": regions.scale.tolist(),
    }


def _regions_from_document(document: dict[str, Any], extractor: EventExtractor) -> EventRegions:
    channel_index = get_index(document, "channel", len(extractor.channels))
    kind_index = get_index(document, "kind", len(extractor.kinds))
    parameters = EVENT_KINDS[str(extractor.kinds[kind_index])].parameters
    rows = [*get_list(document, "centroids", list), get_value(document, "scale", list)]
    subject = f"centroids or scale of a region of channel {channel_index}"
    require(all(len(row) == len(parameters) for row in rows), subject)
    require(all(is_of_type(value, int | float) for row in rows for value in row), subject)
    matrix = np.array(rows, float)
    centroids, scale = matrix[:-1], matrix[-1]
    require(np.isfinite(matrix).all() and scale.min() >= 0, subject)
    require(2 <= len(centroids) <= MAX_CENTROIDS, subject)
    return EventRegions(channel_index, kind_index, parameters, centroids, scale)


def _description_from_bounds(stored_bounds: list[Array], runs: list[Run]) -> RunDescription | None:
    if (structure := find_readable_structure([run.estimator for run in runs])) is None:
        return None
    segmentation = runs[0].segmentation
    splits = find_region_splits(segmentation, structure)
    require(len(splits) == len(stored_bounds), "length of 'bounds'")
    bounds = dict(zip(splits, stored_bounds, strict=True))
    for (feature, _), limits in bounds.items():
        parameter_count = len(segmentation.region_features[feature].regions.parameters)
        require(limits.shape == (2, parameter_count), f"bounds of feature {feature}")
    return RunDescription(segmentation, structure, bounds)
