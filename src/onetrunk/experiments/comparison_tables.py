"""Format the data frames of a comparison as tables of text, for any output format."""

import math
import textwrap
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from typing import NamedTuple

import pandas as pd

from onetrunk.utils.formatting import format_count

_MAX_ESTIMATORS_PER_TABLE = 5
_MAX_HEADING_LENGTH = 16  # if any name is longer, the estimators are numbered
_VERDICT_MARKS = {1: "+", -1: "-"}
_SIZE_HEADINGS = {"NumInnerNodes": "splits", "ExplanationLength": "explanation"}


class Section(NamedTuple):
    """A table whose first row and first column are headings, and its footnotes."""

    title: str
    rows: list[list[str]]
    notes: list[str]


@dataclass(frozen=True, eq=False)
class ComparisonFormatter:
    """Formats a comparison. `means`, `deviations` and `verdicts` are datasets x estimators."""

    means: pd.DataFrame
    deviations: pd.DataFrame
    verdicts: pd.DataFrame
    summary: pd.DataFrame  # a row for each estimator
    metric: str
    baseline: str
    alpha: float
    friedman_p_value: float

    def make_sections(self) -> list[Section]:
        """Return the metric by dataset, and then the summary over all datasets."""
        return [*self._make_dataset_sections(), self._make_summary_section()]

    @cached_property
    def _headings(self) -> dict[str, str]:
        """The column heading of each estimator."""
        is_numbered = max(map(len, self.means.columns)) > _MAX_HEADING_LENGTH
        return {
            name: f"({number})" if is_numbered else name
            for number, name in enumerate(self.means.columns, start=1)
        }

    @cached_property
    def _has_large_values(self) -> bool:
        return self.means.abs().max(axis=None) >= 10

    def _format_metric(self, value: float) -> str:
        if self.metric == "accuracy":
            return _format_number(100 * value, ".2f")
        return _format_number(value, ".2f" if self._has_large_values else ".4f")

    def _format_cell(self, dataset: str, estimator: str) -> str:
        values = (frame.at[dataset, estimator] for frame in (self.means, self.deviations))
        mark = _VERDICT_MARKS.get(self.verdicts.at[dataset, estimator], " ")
        return f"{' ± '.join(filter(None, map(self._format_metric, values)))} {mark}"

    def _make_dataset_sections(self) -> list[Section]:
        metric = "accuracy in percent" if self.metric == "accuracy" else self.metric
        title, sections = f"By table: {metric}, mean ± deviation over the folds", list[Section]()
        for names in batched(self._headings, _MAX_ESTIMATORS_PER_TABLE, strict=False):
            rows = [["table", *(self._headings[name] + "  " for name in names)]]
            for dataset in self.means.index:
                rows.append([dataset, *(self._format_cell(dataset, name) for name in names)])
            sections.append(Section("By table, continued" if sections else title, rows, []))
        if len(self._headings) > 1:
            sections[-1].notes.append(
                f"+ is better and - worse than {self.baseline}, by the corrected resampled "
                f"t-test at {self.alpha:g}."
            )
        if self.means.isna().any(axis=None):
            sections[-1].notes.append(
                "An empty cell means a failed fit or an undefined metric. Its table is not ranked."
            )
        return sections

    def _make_summary_section(self) -> Section:
        summary = self.summary
        records = summary[["wins", "ties", "losses"]].astype(str).agg("/".join, axis=1)
        columns = {
            self.metric: list(map(self._format_metric, summary["mean"])),
            "rank": [_format_number(rank, ".2f") for rank in summary["rank"] if len(summary) > 1],
            "win/tie/loss": records.mask(records.index == self.baseline, "").tolist(),
            "Wilcoxon p": list(map(_format_p_value, summary["wilcoxon"])),
        } | {
            heading: [_format_number(size, ".2f") for size in summary.get(name, [])]
            for name, heading in _SIZE_HEADINGS.items()
        }
        columns = {heading: cells for heading, cells in columns.items() if any(cells)}
        labels = [
            name if heading == name else f"{heading} {name}"
            for name, heading in self._headings.items()
        ]
        rows = [["learner", *columns], *map(list, zip(labels, *columns.values(), strict=True))]
        notes = []
        if "Wilcoxon p" in columns:
            notes.append(f"Wilcoxon p is against {self.baseline}, Holm-corrected over all pairs.")
        if p_value := _format_p_value(self.friedman_p_value):
            notes.append(f"Friedman's test of equal mean ranks gives a p-value of {p_value}.")
        if "explanation" in columns:
            notes.append("Splits and explanation (the mean leaf depth) are of the tree or trunk.")
        return Section(f"Over {format_count(len(self.means.dropna()), 'table')}", rows, notes)


def align_cells(rows: list[list[str]]) -> list[list[str]]:
    """Pad the cells to their column's width: left-aligned in the first, else right-aligned."""
    label_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        [label.ljust(label_width), *map(str.rjust, cells, widths, strict=True)]
        for label, *cells in rows
    ]


def format_sections(sections: list[Section]) -> str:
    """Format `sections` as plain text."""
    blocks = []
    for title, rows, notes in sections:
        lines = [f"  {'  '.join(row)}".rstrip() for row in align_cells(rows)]
        blocks.append("\n".join([title, *lines, *(textwrap.fill(note, 100) for note in notes)]))
    return "\n\n".join(blocks)


def _format_number(value: float, format_spec: str) -> str:
    return "" if math.isnan(value) else format(value, format_spec)


def _format_p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else _format_number(value, ".3f")
