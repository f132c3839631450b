"""The sections that are specific to a TClass model."""

from collections.abc import Sequence

from onetrunk.estimators.tclass.classifier import TClassClassifier
from onetrunk.plotting.events import draw_events
from onetrunk.reporting.blocks import (
    Figure,
    Preformatted,
    RowSource,
    Section,
    Tile,
    make_bar_table,
)
from onetrunk.reporting.context import ReportContext
from onetrunk.utils.formatting import format_count


def make_tclass_section(estimator: TClassClassifier) -> Section:
    """Describe the runs, the model's text if it is readable, and the event importances."""
    runs = estimator.estimators_
    finding = (
        "The model finds events in each series, such as peaks, rises and plateaus, and classifies "
        f"them with {format_count(len(runs), 'run')} of {type(runs[0]).__name__}."
    )
    section = Section("The model", RowSource.TRAINING, [finding], [finding])
    if estimator.description_:
        section.blocks.append(Preformatted(estimator.export_text()))
    if importances := estimator.event_importances().to_dict():
        value_header = "Fraction of the total importance"
        section.blocks.append(make_bar_table(importances, "Feature", value_header))
    return section


def make_series_data_section(context: ReportContext, notes: Sequence[str]) -> Section:
    """Show the caller's `notes` and the number of series."""
    series_count = f"{len(context.y):,}"
    summary = f"There are {series_count} series. This report calls each one a row."
    tile = Tile("Series", series_count, "each with a class")
    return Section("The data", None, [*notes, summary], tiles=[tile])


def make_example_series_section(context: ReportContext, series_count: int) -> Section | None:
    """Draw a readable model's events on examples from the first `series_count` series."""
    if not (series_count and context.estimator.description_):
        return None
    svg = draw_events(context.estimator, *context.take_first_rows(series_count))
    intro = "For each split, a typical series from each branch. The event is highlighted in color."
    return Section("Example series", None, [intro, Figure(svg)])
