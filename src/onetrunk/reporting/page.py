"""Assemble a model's report: one HTML file with no scripts and no network requests."""

import os
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import jinja2
import numpy as np
from sklearn.base import is_classifier

from onetrunk import __version__
from onetrunk.data.encoding import check_lengths
from onetrunk.data.sample_weights import validate_sample_weight
from onetrunk.data.targets import as_target_frame
from onetrunk.estimators.base import TabularEstimator
from onetrunk.estimators.tclass.classifier import TClassClassifier
from onetrunk.evaluation.cross_validation import has_one_class_target
from onetrunk.evaluation.readability_cost import ReadabilityCost
from onetrunk.evaluation.splitters import fit_folds, make_splits, validate_no_groups
from onetrunk.exceptions import DataError, ParameterError
from onetrunk.model.rendering.display_format import format_percent
from onetrunk.model.rendering.tree_view import format_target_names
from onetrunk.reporting.blocks import Section
from onetrunk.reporting.boosting import make_boosting_sections, make_readability_section
from onetrunk.reporting.classification import make_classification_sections
from onetrunk.reporting.context import ReportContext
from onetrunk.reporting.inputs import (
    make_data_section,
    make_first_rows_section,
    make_parameter_section,
)
from onetrunk.reporting.scorecard import make_scorecard_sections
from onetrunk.reporting.segments import make_segment_section
from onetrunk.reporting.structure import (
    make_base_tree_section,
    make_importance_section,
    make_structure_section,
)
from onetrunk.reporting.targets import make_target_section
from onetrunk.reporting.time_series import (
    make_example_series_section,
    make_series_data_section,
    make_tclass_section,
)
from onetrunk.utils.atomic_write import write_atomically
from onetrunk.utils.param_validation import instance_of, integer_range, validate_parameter
from onetrunk.utils.svg_elements import escape, replace_invalid_characters
from onetrunk.utils.typing import Array

_MAX_INCLUDED_ROWS = 10_000
_READABILITY_COST = instance_of("a result of measure_readability_cost", ReadabilityCost)


class Html(str):
    """An HTML document. A notebook displays it in an iframe, which isolates its styles."""

    def _repr_html_(self) -> str:
        # Without a base URL, a link to a section would resolve against the notebook's URL.
        page = escape(self.replace("<head>", '<head><base href="about:srcdoc">', 1))
        return f'<iframe title="Report" srcdoc="{page}" sandbox width="100%" height="720"></iframe>'

    def __repr__(self) -> str:
        return f"<HTML report of {len(self):,} characters>"


def report(
    model: TabularEstimator | TClassClassifier,
    X: Any,
    y: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    cv: Any = "auto",
    groups: Any = None,
    sample_weight: Any = None,
    notes: Sequence[str] = (),
    base_trees: int | None = 0,
    rows: int = 0,
    folds: Iterable[tuple[Any, Array]] | None = None,
    readability_cost: ReadabilityCost | None = None,
) -> Html:
    """Create a self-contained HTML report of a fitted model's structure and metrics.

    Parameters
    ----------
    model : fitted estimator
        Any onetrunk classifier or regressor.
    X : table or collection of time series
        The training input, or a test set if `cv` is None.
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        The true targets of `X`.
    path : str, path-like or None, default=None
        A file to write the report to.
    cv : "auto", int, float, splitter, list of splits or None, default="auto"
        Which rows to hold out for the metrics, as in `evaluate`; clones of `model` are fitted
        without them. With None, nothing is fitted and `model` itself predicts `X`.
    groups : array-like of shape (n_samples,) or None, default=None
        Group labels. Rows with the same label are held out together.
    sample_weight : array-like of shape (n_samples,) or None, default=None
        Row weights, for fitting the clones and for the metrics.
    notes : sequence of str, default=()
        Sentences on how the data was read, for the data section.
    base_trees : int or None, default=0
        Number of an ensemble's trees to list. None lists all.
    rows : int, default=0
        Number of leading rows of `X` to include, at most 10,000. For TClass, the number of series
        to choose examples from.
    folds : iterable of (estimator, array of int) or None, default=None
        Fitted clones, each with the indices of its held-out rows, to use in place of `cv`.
    readability_cost : ReadabilityCost or None, default=None
        The result of `measure_readability_cost` for a scorecard, to include.

    Returns
    -------
    str
        The HTML document. A notebook displays it as a page.

    Examples
    --------
    >>> import onetrunk
    >>> X = onetrunk.read_table("examples/credit.csv")
    >>> y = X.pop("class")
    >>> model = onetrunk.C45Classifier(max_depth=3).fit(X, y)
    >>> html = onetrunk.report(model, X, y, cv=2)
    >>> "Confusion matrix" in html
    True
    """
    _validate_arguments(model, X, y, base_trees, rows)
    validate_parameter("readability_cost", readability_cost, None, _READABILITY_COST)
    if getattr(y, "shape", ())[1:] == (1,):
        y = as_target_frame(y).iloc[:, 0]
    if sample_weight is not None:
        sample_weight = validate_sample_weight(sample_weight, len(y))
    if folds is None and cv is not None:
        splits = make_splits(X, y, cv, groups, is_regression=not is_classifier(model))
        folds = fit_folds(model, X, y, splits, sample_weight)
    else:
        validate_no_groups(groups)
    fitted_folds = [(model, np.arange(len(y)))] if folds is None else list(folds)
    if not fitted_folds:
        raise ParameterError("folds is empty; expected at least one (estimator, indices) pair")
    context = ReportContext(model, X, y, sample_weight, fitted_folds, folds is not None)
    notes = [notes] if isinstance(notes, str) else notes
    if context.is_tabular:
        title = f"Predicting {format_target_names(context.model.schema)}"
        sections = _make_tabular_sections(context, notes, base_trees, rows, readability_cost)
    else:
        title, sections = "Classifying time series", _make_series_sections(context, notes, rows)
    page = _load_template().render(
        title=title,
        sections=[*filter(None, sections), make_parameter_section(model)],
        context=context,
        version=__version__,
    )
    html = Html(replace_invalid_characters(page))
    if path is not None:
        write_atomically(path, html)
    return html


def _validate_arguments(model: object, X: Any, y: Any, base_trees: int | None, rows: int) -> None:
    """Raise for invalid arguments before any fold is fitted."""
    if not isinstance(model, TabularEstimator | TClassClassifier):
        raise ParameterError(
            f"model must be a onetrunk classifier or regressor; got a {type(model).__name__}"
        )
    model.check_fitted()
    validate_parameter("base_trees", base_trees, None, integer_range(0))
    validate_parameter("rows", rows, integer_range(0, _MAX_INCLUDED_ROWS))
    if y is None:
        raise DataError("y must be the true targets of X; got None")
    check_lengths(len(X), len(y))


def _make_tabular_sections(
    context: ReportContext,
    notes: Sequence[str],
    base_tree_count: int | None,
    row_count: int,
    readability_cost: ReadabilityCost | None,
) -> list[Section | None]:
    if has_one_class_target(context.estimator, context.y):
        metric_sections = make_classification_sections(context)
    else:
        metric_sections = [make_target_section(context)]
    model = context.model
    if model.boosting:
        model_sections = make_boosting_sections(model)
    elif model.scorecard:
        model_sections = make_scorecard_sections(model)
    else:
        model_sections = [make_structure_section(context)]
    return [
        *model_sections,
        make_segment_section(context),
        *metric_sections,
        make_readability_section(readability_cost) if readability_cost else None,
        make_importance_section(context),
        make_base_tree_section(model, base_tree_count),
        make_data_section(context, notes),
        make_first_rows_section(context, row_count),
    ]


def _make_series_sections(
    context: ReportContext, notes: Sequence[str], series_count: int
) -> list[Section | None]:
    return [
        make_tclass_section(context.estimator),
        *make_classification_sections(context),
        make_series_data_section(context, notes),
        make_example_series_section(context, series_count),
    ]


@cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,  # a renamed field must raise, not render as ""
    )
    environment.filters.update(percent=format_percent, type_name=lambda block: type(block).__name__)
    return environment.get_template("report.html")
