"""Convert the fitted effects to the centered terms of a `Scorecard`."""

from dataclasses import replace

import numpy as np

from onetrunk.data.schema import Schema
from onetrunk.model.scorecard.card import Scorecard
from onetrunk.model.scorecard.terms import Line, Term, ValueSet
from onetrunk.training.scorecard.backfitting import Backfitter, Effect
from onetrunk.training.scorecard.binned_table import BinCondition, Region
from onetrunk.training.scorecard.steps import count_lines
from onetrunk.training.scorecard.trunk import TrunkNode
from onetrunk.utils.typing import Array


class CardAssembler:
    """Builds the terms one by one, moving each one's mean to the segment offsets."""

    def __init__(self, fitter: Backfitter, root: TrunkNode, schema: Schema, scale: float) -> None:
        """`scale` converts the fitter's scores to the card's."""
        self.fitter, self.table, self.root, self.scale = fitter, fitter.table, root, scale
        self.schema, self.leaves = schema, root.leaves
        self.offsets = np.tile(fitter.intercept, (len(self.leaves), 1))
        self.row_segments = np.zeros(len(self.table.rows), np.intp)
        for index, leaf in enumerate(self.leaves[1:], start=1):
            self.row_segments[self.table.select_rows(leaf.region)] = index
        self.segment_row_counts = self._count_rows(self.table.rows)

    def assemble(self) -> Scorecard:
        terms = [term for effect in self.fitter.effects if (term := self._convert_effect(effect))]
        terms.sort(key=lambda term: -term.strength)
        weights = np.bincount(self.row_segments, self.table.weights, len(self.leaves))
        intercept = np.average(self.offsets, axis=0, weights=weights)
        if self.root.children:
            offsets = np.where(weights[:, None] > 0, self.offsets - intercept, 0)
            counts = np.diag(self.segment_row_counts)
            regions = (leaf.region for leaf in self.leaves)
            lines = map(self._create_line, regions, offsets, counts, strict=True)
            terms.insert(0, Term("segment_offset", tuple(lines)))
        card = Scorecard(
            self.schema,
            self.fitter.loss.link,
            self._convert_scores(intercept),
            tuple(terms),
            self.segment_row_counts,
        )
        features = {t.feature for t in terms if t.segments and t.feature is not None}
        counts_by_feature = {f: self._count_card_bins(card, f) for f in sorted(features)}
        return replace(card, bin_row_counts=counts_by_feature)

    def _convert_effect(self, effect: Effect) -> Term | None:
        segments = self._find_segments(effect)
        offsets = self.offsets[segments.start - 1 : segments.stop - 1]
        if effect.feature is None and effect.is_interaction:
            region = tuple(map(self._exclude_empty_bins, effect.region))
            line = self._create_line(region, effect.values[:, 0], self._count_rows(effect.rows))
            return Term("interaction", (line,))
        if effect.feature is None or not count_lines(effect):
            offsets += effect.values[:, effect.groups.argmax()]
            return None
        feature, region = effect.feature, effect.region
        masks = effect.groups == np.arange(effect.groups.max() + 1)[:, None]
        scores = effect.values[:, masks.argmax(axis=1)].T
        counts, weights = self._sum_bins(feature, effect.rows)
        counts, weights = masks @ counts.T, masks @ weights
        if effect.is_interaction:
            region = (self._exclude_empty_bins(region[0]),)
        regions = [(*region, BinCondition(feature, mask)) for mask in masks]
        if effect.is_interaction:
            regions.append((self._exclude_empty_bins(region[0].negate()),))
            scores = np.vstack([scores, np.zeros(len(effect.values))])
            counts = np.vstack([counts, self.segment_row_counts - counts.sum(axis=0)])
            weights = np.append(weights, self.table.weights.sum() - weights.sum())
        mean = np.average(scores, axis=0, weights=weights)
        offsets += mean
        lines = tuple(map(self._create_line, regions, scores - mean, counts, strict=True))
        if effect.is_interaction:
            return Term("interaction", lines)
        column_index = self.table.column_indices[feature]
        if effect.is_in_trunk:
            return Term("segment_effect", lines, column_index, segments)
        return Term("main_effect", lines, column_index)

    def _find_segments(self, effect: Effect) -> range:
        """Return the numbers of the segments that `effect` can apply to."""
        node = next((n for n in self.root.walk() if n.region is effect.region), self.root)
        first = 1 + self.leaves.index(node.leaves[0])
        return range(first, first + len(node.leaves))

    def _exclude_empty_bins(self, condition: BinCondition) -> BinCondition:
        """Leave out the unordered bins without training rows, such as unseen missing values."""
        is_stated = self.table.bin_weights[condition.feature] > 0
        is_stated[: self.table.shapes[condition.feature, 0]] = True
        return BinCondition(condition.feature, condition.mask & is_stated)

    def _count_rows(self, rows: Array) -> Array:
        return np.bincount(self.row_segments[rows], self.table.row_counts[rows], len(self.leaves))

    def _sum_bins(self, feature: int, rows: Array) -> tuple[Array, Array]:
        """Return the row counts by segment and bin, and the weights by bin."""
        table, bin_count = self.table, self.table.shapes[feature, 1]
        selection = rows if len(rows) < len(table.rows) else slice(None)
        bins = table.bins[feature][selection]
        cells = self.row_segments[selection] * bin_count + bins
        counts = np.bincount(cells, table.row_counts[selection], len(self.leaves) * bin_count)
        return counts.reshape(-1, bin_count), np.bincount(bins, table.weights[selection], bin_count)

    def _count_card_bins(self, card: Scorecard, column_index: int) -> Array:
        feature = self.table.column_indices.index(column_index)
        card_bins, values = (
            card.feature_bins[column_index],
            self.table.feature_bins[feature].representatives,
        )
        mapping = card_bins.assign(values)
        counts, _ = self._sum_bins(feature, self.table.rows)
        return np.array([np.bincount(mapping, row, card_bins.bin_count) for row in counts])

    def _convert_scores(self, scores: Array) -> Array:
        """A softmax ignores a shift of all outputs, so they are centered."""
        return scores - scores.mean() if self.fitter.loss.link == "softmax" else scores * self.scale

    def _create_line(self, region: Region, scores: Array, row_counts: Array) -> Line:
        masks = dict[int, Array]()
        for feature, mask in region:
            masks[feature] = masks[feature] & mask if feature in masks else mask
        table, conditions = self.table, []
        for feature, mask in masks.items():
            weights, column = table.bin_weights[feature], table.columns[feature]
            index, bins = table.column_indices[feature], table.feature_bins[feature]
            fraction = float(weights @ mask / weights.sum())
            conditions.append(ValueSet.from_bins(index, column, bins, mask, fraction))
        return Line(tuple(conditions), self._convert_scores(scores), row_counts)
