"""A fitted estimator as `train` and `show` print it."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onetrunk.estimators.base import BaseTreeEstimator

_MAX_PREVIEW_LINES = 200


def describe_model(estimator: BaseTreeEstimator) -> dict[str, Any]:
    """Return the model's part of the `--json` document. A scorecard adds a record for each line."""
    document = {
        "learner": type(estimator).__name__,
        "settings": estimator.get_params(deep=False),
        "model": estimator.export_text(),
        "measures": estimator.measures(),
    }
    if card := getattr(estimator, "scorecard_", None):
        document["scorecard"] = card.to_frame().to_dict("records")
    return document


def format_model_preview(estimator: BaseTreeEstimator) -> str:
    """Return the model's text. That of a large tree is truncated, and a scorecard is complete."""
    lines = estimator.export_text().split("\n")
    omitted_count = len(lines) - _MAX_PREVIEW_LINES
    if omitted_count > 0 and not hasattr(estimator, "scorecard_"):
        footer = f"... and {omitted_count:,} more lines, which onetrunk show prints"
        lines[_MAX_PREVIEW_LINES:] = [footer]
    return "\n".join(lines)
