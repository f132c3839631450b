"""The sections on a scorecard itself: its trunk, and every line of the card."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from onetrunk.model.fitted_model import FittedModel
from onetrunk.model.rendering.display_format import join_quoted_names, quote_name
from onetrunk.model.rendering.tree_view import get_target_colors
from onetrunk.model.scorecard.card import Scorecard
from onetrunk.model.scorecard.display import (
    CardRow,
    describe_card,
    get_score_names,
    tabulate_card,
)
from onetrunk.model.scorecard.terms import Term
from onetrunk.model.tree import Tree
from onetrunk.model.tree_selection import NO_TRUNK_NOTE
from onetrunk.plotting.steps import NEGATIVE_COLOR, POSITIVE_COLOR
from onetrunk.reporting.blocks import (
    Block,
    Cell,
    Panel,
    PanelGrid,
    Row,
    RowSource,
    Section,
    Table,
    Tile,
)
from onetrunk.reporting.structure import describe_splits, make_tree_blocks
from onetrunk.reporting.term_charts import ChartStyle, render_column_terms
from onetrunk.utils.formatting import format_count
from onetrunk.utils.svg_elements import MUTED_COLOR
from onetrunk.utils.typing import Array

_MAX_DRAWN_CLASSES, _MAX_NAMED_COLUMNS = 6, 3
_MAX_MAGNIFICATION = 10  # of a weak column's chart, relative to the card's largest score
_MAX_ALPHA = 130  # of 255, for the background of the card's largest score


class _CardTables:
    """The printed lines of a card by term, and their conversion to tables."""

    def __init__(self, model: FittedModel, card: Scorecard) -> None:
        self.headers, (self.base_row, *rows) = tabulate_card(card)
        self.terms = (card.points_card if card.point_scale else card).terms  # in printed units
        iterator = iter(rows)
        self.rows = {term: list(islice(iterator, len(term.lines))) for term in self.terms}
        [colors] = get_target_colors(model)
        self.class_colors = {name: colors[name] for name in get_score_names(card)}
        magnitudes = (np.abs(line.scores).max() for term in self.terms for line in term.lines)
        self.max_score = float(max(magnitudes, default=0)) or 1

    def make_table(self, headers: Sequence[str], rows: Sequence[Row]) -> Table:
        """Return a table whose `rows` have the text columns `headers`, then the card's values."""
        all_headers = [*headers, *self.headers]
        return Table(all_headers, rows, text_column_count=len(headers), style="lines")

    def make_term_table(self, term: Term) -> Table:
        pairs = zip(self.rows[term], self.make_value_cells(term), strict=True)
        return self.make_table(["condition"], [[row.condition, *cells] for row, cells in pairs])

    def make_value_cells(self, term: Term) -> list[Row]:
        """Return the scores and the row count of each line of `term`."""
        pairs = zip(self.rows[term], term.lines, strict=True)
        return [self._shade_scores(row, line.scores) for row, line in pairs]

    def _shade_scores(self, row: CardRow, scores: Array) -> Row:
        """Shade by sign; with several outputs, shade positive scores in their class's color."""
        cells: list[str | Cell] = list(row.values)
        colors = [*self.class_colors.values()] or [
            POSITIVE_COLOR if scores[0] > 0 else NEGATIVE_COLOR
        ]
        magnitudes = scores.clip(0) if self.class_colors else np.abs(scores)
        alphas = np.rint(_MAX_ALPHA * (magnitudes / self.max_score) ** 0.7).astype(int)
        for index in np.flatnonzero(alphas):
            color = f"{colors[index]}{alphas[index]:02x}"
            cells[index] = Cell(row.values[index], background_color=color)
        return cells


def make_scorecard_sections(model: FittedModel) -> list[Section | None]:
    """Return the trunk if it has a split, the card's columns, and its interactions if any."""
    card, trunk = model.printed_scorecard, model.trunk
    assert card is not None and trunk is not None
    tables = _CardTables(model, card)
    card_section = _make_card_section(card, trunk, tables, is_whole_model=not model.boosting)
    sections = [card_section, _make_interaction_section(tables)]
    if card.segment_count == 1:
        return sections
    intro = (
        "The trunk assigns each row to a segment. A segment has a line of its own on the card, "
        "and a column can have an extra effect within it."
    )
    blocks = [intro, *make_tree_blocks(model, always_list=False)]
    return [Section("The trunk", RowSource.TRAINING, blocks), *sections]


def _make_card_section(
    card: Scorecard, trunk: Tree, tables: _CardTables, is_whole_model: bool
) -> Section:
    base_rows: list[Row] = [[tables.base_row.condition, *tables.base_row.values]]
    terms_by_feature: dict[int, list[Term]] = {}
    for term in tables.terms:
        if term.kind == "segment_offset":
            offset_rows = tables.make_term_table(term).rows
            base_rows += [[f"segment {condition}", *cells] for condition, *cells in offset_rows]
        elif term.feature is not None:
            terms_by_feature.setdefault(term.feature, []).append(term)
    blocks: list[Block] = [" ".join(describe_card(card))]
    if not is_whole_model:
        blocks.insert(0, "This card only approximates the model, whose predictions differ from it.")
    style = _create_chart_style(card, trunk, tables)
    if terms_by_feature:
        blocks.append(_describe_charts(card, len(style.colors)))
    title = "Base" if card.segment_count == 1 else "Base and segments"
    blocks.append(PanelGrid([Panel(title, tables.make_table(["condition"], base_rows))]))
    blocks += [_make_column_grid(terms, tables, style) for terms in terms_by_feature.values()]
    findings = [_describe_size(card, is_whole_model), _describe_trunk(card, trunk)]
    if terms_by_feature and not tables.class_colors:
        findings += _describe_strongest_effect(tables)
    tile = Tile("Lines", f"{1 + len(card.lines):,}", f"in {format_count(len(card.terms), 'term')}")
    return Section("The scorecard", RowSource.TRAINING, blocks, findings, tiles=[tile])


def _create_chart_style(card: Scorecard, trunk: Tree, tables: _CardTables) -> ChartStyle:
    """Draw the one output, or else the outputs of the classes with the most rows."""
    colors = {0: MUTED_COLOR}
    if class_colors := list(tables.class_colors.values()):
        ranking = np.argsort(-trunk.values[0, card.classes], kind="stable")
        colors = {index: class_colors[index] for index in sorted(ranking[:_MAX_DRAWN_CLASSES])}
    return ChartStyle(colors, tables.max_score / _MAX_MAGNIFICATION, card.link == "log")


def _describe_charts(card: Scorecard, drawn_count: int) -> str:
    text = (
        "Columns are listed from the strongest, and each has its own vertical scale. Steps are "
        "drawn equally wide, above the training rows in each. A row that matches no line of a "
        "term is not affected by it."
    )
    if drawn_count < len(get_score_names(card)):
        text += f" Charts show the {drawn_count} largest of the {len(card.classes)} classes."
    if any(term.kind == "interaction" for term in card.terms):
        text += " The card continues under “Interactions”."
    return text


def _make_column_grid(terms: list[Term], tables: _CardTables, style: ChartStyle) -> PanelGrid:
    """Show the shared effect of one column, followed by its segment effects."""
    terms = sorted(terms, key=lambda t: (t.segments[0], -len(t.segments)) if t.segments else (0, 0))
    legend = [entry for i, entry in enumerate(tables.class_colors.items()) if i in style.colors]
    panels = []
    for term, chart in zip(terms, render_column_terms(terms, style), strict=True):
        if term.segments:
            caption = "dashed: the total effect there" if chart.has_total else "an extra effect"
        else:
            caption = "shared by all segments" if len(terms) > 1 else ""
        table = tables.make_term_table(term)
        panels.append(Panel(tables.rows[term][0].heading, table, chart.svg, caption, legend))
    return PanelGrid(panels)


def _make_interaction_section(tables: _CardTables) -> Section | None:
    """Show a table for each interaction of several lines, and one table of all single lines."""
    if not (terms := [term for term in tables.terms if term.kind == "interaction"]):
        return None
    blocks: list[Block] = [
        "These lines complete the card. Each applies to the rows that meet all its conditions, "
        "in addition to the effects of its columns."
    ]
    if panels := [_make_interaction_panel(term, tables) for term in terms if len(term.lines) > 1]:
        blocks.append(PanelGrid(panels))
    if rows := [tables.make_term_table(term).rows[0] for term in terms if len(term.lines) == 1]:
        table = tables.make_table(["condition"], rows)
        blocks.append(PanelGrid([Panel("Rules", table, caption="a row can match several")]))
    return Section("Interactions", RowSource.TRAINING, blocks)


def _make_interaction_panel(term: Term, tables: _CardTables) -> Panel:
    """Give each column of `term` a column of the table. A repeated condition is muted."""
    names = {c.feature: c.column.name for line in term.lines for c in line.conditions}
    rows: list[Row] = []
    previous_texts: list[str] = []
    for line, cells in zip(term.lines, tables.make_value_cells(term), strict=True):
        conditions = {condition.feature: condition for condition in line.conditions}
        texts = [str(conditions.get(feature, "any")) for feature in names]
        rows.append([*(Cell(caption=t) if t in previous_texts else t for t in texts), *cells])
        previous_texts = texts
    return Panel(term.name, tables.make_table(list(names.values()), rows))


def _describe_size(card: Scorecard, is_whole_model: bool) -> str:
    if not card.terms:
        return "The model is a scorecard with only a base value: it found no useful column."
    subject = "The whole model is a scorecard of" if is_whole_model else "The scorecard has"
    text = (
        f"{subject} {format_count(1 + len(card.lines), 'line')}. It uses "
        f"{len(card.feature_bins):,} of {format_count(len(card.schema.columns), 'column')}"
    )
    if interaction_count := sum(term.kind == "interaction" for term in card.terms):
        text += f", and has {format_count(interaction_count, 'interaction')}"
    return f"{text}."


def _describe_trunk(card: Scorecard, trunk: Tree) -> str:
    if card.segment_count == 1:
        return NO_TRUNK_NOTE
    text = f"The trunk has {describe_splits(trunk)}, and {card.segment_count:,} segments."
    if names := dict.fromkeys(term.name for term in card.terms if term.segments):
        columns = join_quoted_names(names, _MAX_NAMED_COLUMNS)
        text += f" The segments differ in the effect of {columns}."
    return text


def _describe_strongest_effect(tables: _CardTables) -> list[str]:
    """Return a sentence on the range of the strongest effect that all rows share, if any."""
    if not (term := next((term for term in tables.terms if term.kind == "main_effect"), None)):
        return []
    scores = np.array([line.scores[0] for line in term.lines])
    low, high = (tables.rows[term][index] for index in (scores.argmin(), scores.argmax()))
    unit = " points" if tables.headers[0] == "points" else ""
    adjective = "strongest shared" if any(term.segments for term in tables.terms) else "strongest"
    return [
        f"The {adjective} effect ranges from {low.values[0]}{unit} for {quote_name(low.condition)} "
        f"to {high.values[0]} for {quote_name(high.condition)}."
    ]
