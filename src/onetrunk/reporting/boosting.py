"""The sections on trunk boosting: as the model itself, and as a reference for a scorecard."""

from onetrunk.evaluation.readability_cost import ReadabilityCost
from onetrunk.model.fitted_model import FittedModel
from onetrunk.model.rendering.display_format import format_percent
from onetrunk.reporting.blocks import Block, Cell, Row, RowSource, Section, Table, Tile
from onetrunk.reporting.scorecard import make_scorecard_sections
from onetrunk.utils.svg_elements import MUTED_COLOR


def make_boosting_sections(model: FittedModel) -> list[Section | None]:
    """Return an overview, followed by the scorecard's sections if it has any term."""
    boosting = model.boosting
    assert boosting is not None
    findings = list(boosting.describe_remainder())
    blocks: list[Block] = [
        " ".join(findings),
        "The metrics and the importances in this report are those of the whole model.",
    ]
    section = Section("The model", RowSource.TRAINING, blocks, findings)
    if not boosting.scorecard.terms:
        section.tiles.append(Tile("Trees", f"{boosting.trees.tree_count:,}", "with no scorecard"))
        return [section]
    share = max(boosting.scorecard_share, 0)
    share_text, remainder_text = format_percent(share), format_percent(1 - share)
    rows: list[Row] = [
        ["The scorecard, shown below", Cell.from_fraction(share_text, share)],
        ["The remainder, not shown", Cell.from_fraction(remainder_text, 1 - share, MUTED_COLOR)],
    ]
    note = "The remainder is the model's raw score minus the scorecard's."
    blocks.append(Table(["Part", "Share of the score's variance"], rows, note=note, style="bars"))
    section.tiles.append(Tile("Scorecard's share", share_text, "of the score's variance"))
    return [section, *make_scorecard_sections(model)]


def make_readability_section(cost: ReadabilityCost) -> Section:
    """State how a scorecard's held-out loss compares with that of trunk boosting."""
    method = (
        "The black box is trunk boosting: gradient-boosted trees, fitted on the same rows with the "
        "same weights and constraints. ± is one standard error, and a difference counts as real "
        "beyond two."
    )
    return Section("The cost of readability", RowSource.HELD_OUT, [str(cost), method], [str(cost)])
