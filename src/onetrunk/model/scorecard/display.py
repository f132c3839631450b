"""A scorecard as a data frame, as text and as HTML."""

import html
import math
import textwrap
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from onetrunk.model.scorecard.predicates import format_predicate
from onetrunk.model.scorecard.terms import Term
from onetrunk.sql.duckdb import DuckDBDialect
from onetrunk.utils.formatting import format_count, format_names
from onetrunk.utils.typing import Array

if TYPE_CHECKING:
    from onetrunk.model.scorecard.card import Scorecard

_TEXT_WIDTH, _MAX_CONDITION_WIDTH = 96, 72


class CardRow(NamedTuple):
    """One printed line. The first of each term has a `heading`."""

    heading: str
    condition: str
    values: list[str]  # the scores, then the row count


def get_score_names(card: Scorecard) -> list[str]:
    """Return the name of each class that has an output of its own."""
    classes = card.classes if card.link == "softmax" else ()
    return list(map(card.schema.targets[0].format_value, classes))


def format_segments(segments: range) -> str:
    """Return segment numbers such as `2` or `2-3`."""
    return f"{segments[0]}" if len(segments) == 1 else f"{segments[0]}-{segments[-1]}"


def format_term_heading(term: Term) -> str:
    """Return a heading such as `age` or `hour, in segments 2-3`."""
    if term.segments is None:
        return "segment" if term.kind == "segment_offset" else term.name
    noun = "segment" if len(term.segments) == 1 else "segments"
    return f"{term.name}, in {noun} {format_segments(term.segments)}"


def _stack_scores(card: Scorecard) -> Array:
    return np.array([card.intercept, *(line.scores for line in card.lines)])


def make_card_frame(card: Scorecard, points_card: Scorecard | None) -> pd.DataFrame:
    """Return the result of `Scorecard.to_frame`. `points_card` has the same lines, in points."""
    records: list[tuple[Any, ...]] = [("(intercept)", None, "always", "TRUE")]
    name_counts, dialect = Counter[str](), DuckDBDialect(column_prefix="")
    for term in card.terms:
        name = term.name if term.segments is None else format_term_heading(term)
        name_counts[name] += 1
        name += f" ({name_counts[name]})" if name_counts[name] > 1 else ""
        for number, line in enumerate(term.lines, start=1):
            segments = range(number, number + 1) if term.kind == "segment_offset" else term.segments
            predicate = format_predicate(line.conditions, dialect)
            segment = format_segments(segments) if segments else None
            records.append((name, segment, term.format_condition(line), predicate))
    frame = pd.DataFrame(
        records, columns=["term", "segment", "condition", "predicate"], dtype="str"
    )
    scores = _stack_scores(card)
    frame[[f"score_{name}" for name in get_score_names(card)] or ["score"]] = scores
    if points_card:
        frame["points"] = _stack_scores(points_card)[:, 0].astype(np.int64)
    if card.link == "log":
        frame["factor"] = np.exp(scores[:, 0])
    counts = np.array([card.segment_row_counts.sum(), *(line.row_count for line in card.lines)])
    frame["row_count"] = counts.astype(np.int64) if (counts % 1 == 0).all() else counts
    return frame


def describe_card(card: Scorecard) -> list[str]:
    """Return sentences that say how to read the card."""
    target, scale = card.schema.targets[0], card.point_scale
    sentences = [
        f"Scorecard for {target.name}: {format_count(1 + len(card.lines), 'line')} from "
        f"{format_count(card.segment_row_counts.sum(), 'row')}."
    ]
    subject, sign = target.name, 1
    if scale:
        positive = f"{target.name} = {target.format_value(scale.positive)}"
        subject, sign = f"the risk of {positive}", 1 if scale.positive == card.classes[1] else -1
        sentences.append(
            f"Add the points of the lines that apply. At {scale.base_points:g} points the odds are "
            f"{scale.base_odds:g} to 1 against {positive}, and they double with every "
            f"{scale.points_to_double_odds:g} points more."
        )
    elif card.link == "softmax":
        sentences.append(
            "Add the scores of the lines that apply. A class's probability is proportional to the "
            "exponential of its total."
        )
    elif card.link == "log":
        sentences.append("Multiply the base value by the factors of the lines that apply.")
    else:
        sentences.append("Add the amounts of the lines that apply to the base value.")
    if card.segment_count == 1:
        sentences.append("One card serves all rows: the trunk has no split.")
    for direction, verb in ((sign, "falls"), (-sign, "rises")):
        if names := [card.schema.names[f] for f, d in card.directions.items() if d == direction]:
            columns = format_names(names, len(names), conjunction="or", quote=str)
            sentences.append(f"Constraint: {subject} never {verb} as {columns} rises.")
    return sentences


def _format_scores(card: Scorecard) -> tuple[list[str], list[list[str]]]:
    """Return the headers of the score columns, and the texts of the intercept and each line."""
    scores = _stack_scores(card.points_card if card.point_scale else card)
    if card.link == "log":
        base, *factors = np.exp(scores[:, 0]).tolist()
        decimals = max(0, 3 - math.floor(math.log10(base)))
        return ["factor"], [[f"{base:,.{decimals}f}"], *([f"× {f:.3f}"] for f in factors)]
    if card.point_scale:
        headers, decimals = ["points"], 0
    elif card.link == "softmax":
        headers, decimals = get_score_names(card), 2
    else:
        largest = np.abs(scores[1:] if card.lines else scores).max() or 1
        headers, decimals = ["amount"], max(0, 3 - math.floor(math.log10(largest)))
    return headers, [
        [
            f"{score:{'+' if index and round(score, decimals) else ''}z,.{decimals}f}"
            for score in row
        ]
        for index, row in enumerate(scores.tolist())
    ]


def tabulate_card(card: Scorecard) -> tuple[list[str], list[CardRow]]:
    """Return the headers of the value columns, and a row for the intercept and each line."""
    headers, (base, *texts) = _format_scores(card)
    rows = [CardRow("", "base", [*base, f"{card.segment_row_counts.sum():,.0f}"])]
    for term in card.terms:
        for index, line in enumerate(term.lines):
            number = f"{index + 1}: " if term.kind == "segment_offset" else ""
            values = [*texts[len(rows) - 1], f"{line.row_count:,.0f}"]
            heading = "" if index else format_term_heading(term)
            rows.append(CardRow(heading, number + term.format_condition(line), values))
    return [*headers, "rows"], rows


def _wrap_condition(condition: str) -> list[str]:
    return textwrap.wrap(
        condition,
        _MAX_CONDITION_WIDTH,
        initial_indent="  ",
        subsequent_indent="      ",
        break_on_hyphens=False,
    )


def _iter_text_lines(card: Scorecard) -> Iterator[str]:
    yield from textwrap.wrap(" ".join(describe_card(card)), _TEXT_WIDTH, break_on_hyphens=False)
    headers, rows = tabulate_card(card)
    labels = [[rows[0].condition], *(_wrap_condition(row.condition) for row in rows[1:])]
    label_width = max(len(text) for texts in labels for text in texts)
    columns = zip(headers, *(row.values for row in rows), strict=True)
    widths = [2 + max(map(len, column)) for column in columns]

    def align(label: str, values: list[str]) -> str:
        return label.ljust(label_width) + "".join(map(str.rjust, values, widths, strict=True))

    yield from ("", align("", headers))
    for row, (first, *continuation) in zip(rows, labels, strict=True):
        yield from [row.heading] if row.heading else []
        yield from (align(first, row.values), *continuation)


def format_card(card: Scorecard) -> str:
    """Return the whole card as text."""
    return "\n".join(_iter_text_lines(card))


def format_card_html(card: Scorecard) -> str:
    """Return the whole card as an HTML table, for notebooks."""

    def format_row(tag: str, labels: list[str], values: list[str]) -> str:
        return "".join(
            f'<{tag} style="text-align:{alignment}">{html.escape(text)}</{tag}>'
            for alignment, texts in (("left", labels), ("right;white-space:nowrap", values))
            for text in texts
        )

    headers, rows = tabulate_card(card)
    body = "".join(f"<tr>{format_row('td', [r.heading, r.condition], r.values)}</tr>" for r in rows)
    return (
        f"<p>{html.escape(' '.join(describe_card(card)))}</p><table><thead><tr>"
        f"{format_row('th', ['term', 'condition'], headers)}</tr></thead>"
        f"<tbody>{body}</tbody></table>"
    )
