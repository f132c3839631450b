"""Pruning on a validation set, compared with recursive reference implementations."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.helpers import make_table

from onetrunk import C45Classifier, OnetrunkError, load

METHODS = ["reduced_error", "min_error", "best_pruned"]


class ReferenceNode:
    """A prunable node, with its training and validation errors as a leaf."""

    def __init__(self, node):
        self.node, self.children = node, [ReferenceNode(child) for child in node.children]
        self.validation_error, self.training_error = 0.0, node.size - node.weights.max()

    def add_validation_row(self, encoded_row, label, weight=1.0):
        self.validation_error += weight * (label != self.node.labels[0])
        for child in self.children:
            condition = child.node.condition
            feature_value, value = encoded_row[condition.feature], condition.value
            if np.isnan(feature_value):
                fraction = child.node.missing_fraction
            else:
                matches = {
                    "<=": feature_value <= value,
                    ">": feature_value > value,
                    "=": feature_value == value,
                }
                fraction = matches.get(condition.operator, feature_value != value)
            if fraction:
                child.add_validation_row(encoded_row, label, weight * fraction)

    def walk(self):
        return [self, *(descendant for child in self.children for descendant in child.walk())]

    def get_leaves(self):
        return [node for node in self.walk() if not node.children]

    def get_splits(self):
        return [node for node in self.walk() if node.children]

    def sum_validation_errors(self):
        return sum(leaf.validation_error for leaf in self.get_leaves())

    def compute_link_strength(self):
        leaves = self.get_leaves()
        return (self.training_error - sum(leaf.training_error for leaf in leaves)) / (
            len(leaves) - 1
        )

    def reduce_errors(self):
        for child in self.children:
            child.reduce_errors()
        if self.validation_error - self.sum_validation_errors() < 1e-6:
            self.children = []

    def get_leaf_paths(self):
        return [[str(condition) for condition in leaf.node.path] for leaf in self.get_leaves()]


def fit_pruned_and_reference(method, seed, missing_fraction, binary):
    X, y = make_table(seed, row_count=240, missing_fraction=missing_fraction)
    X, y, validation = X[:160], y[:160], (X[160:], y[160:])
    model = C45Classifier(pruning=method, binary_splits=binary).fit(X, y, validation=validation)
    full = C45Classifier(pruning=None, collapse=False, binary_splits=binary).fit(X, y)
    reference = ReferenceNode(full.tree_.root)
    for encoded_row, label in zip(full.encode(validation[0]), validation[1], strict=True):
        reference.add_validation_row(encoded_row, label)
    return model, reference


TABLE_STRATEGIES = (st.integers(0, 999), st.sampled_from([0.0, 0.15]), st.booleans())


@given(*TABLE_STRATEGIES)
def test_reduced_error_pruning_matches_reference(seed, missing_fraction, binary):
    model, reference = fit_pruned_and_reference("reduced_error", seed, missing_fraction, binary)
    assert model.prune_log_["validation_error"].iloc[0] == pytest.approx(
        reference.sum_validation_errors() / 80
    )
    reference.reduce_errors()
    assert ReferenceNode(model.tree_.root).get_leaf_paths() == reference.get_leaf_paths()
    last = model.prune_log_.iloc[-1]
    assert last["chosen"]
    assert last["validation_error"] == pytest.approx(reference.sum_validation_errors() / 80)


@given(st.sampled_from(METHODS[1:]), *TABLE_STRATEGIES)
def test_weakest_link_pruning_matches_reference(method, seed, missing_fraction, binary):
    model, reference = fit_pruned_and_reference(method, seed, missing_fraction, binary)
    steps, trees = [], []
    while True:
        training_error = sum(leaf.training_error for leaf in reference.get_leaves())
        steps.append(
            [
                len(reference.get_splits()),
                len(reference.get_leaves()),
                training_error / 160,
                reference.sum_validation_errors() / 80,
            ]
        )
        trees.append(reference.get_leaf_paths())
        if not reference.children:
            break
        min_strength = min(node.compute_link_strength() for node in reference.get_splits())
        weakest = [
            node
            for node in reference.get_splits()
            if node.compute_link_strength() - min_strength < 1e-6
        ]
        max(weakest, key=lambda node: node.node.index).children = []
    np.testing.assert_allclose(model.prune_log_.iloc[:, :4], steps, atol=1e-9)
    limit = min(step[3] for step in steps)
    limit += math.sqrt(limit * (1 - limit) / 80) * (method == "best_pruned")
    chosen = max(index for index, step in enumerate(steps) if step[3] <= limit + 1e-9)
    assert np.flatnonzero(model.prune_log_["chosen"]).tolist() == [chosen]
    assert ReferenceNode(model.tree_.root).get_leaf_paths() == trees[chosen]


def select_j48_holdout(labels, fold_count):
    order, end = list(range(len(labels))), 0
    while end < len(order):
        label, end = labels[order[end]], end + 1
        for candidate in range(end, len(order)):
            if labels[order[candidate]] == label:
                order[end], order[candidate] = order[candidate], order[end]
                end += 1
    rows_by_fold = [row for fold in range(fold_count) for row in order[fold::fold_count]]
    return rows_by_fold[-(len(rows_by_fold) // fold_count) :]


@given(st.integers(0, 999), st.integers(20, 90), st.integers(2, 7))
def test_holdout_rows_match_j48(seed, row_count, fold_count):
    X, y = make_table(seed, row_count, numeric_count=1)
    weights = 1 + np.random.default_rng(seed).random(row_count)  # a sum identifies its rows
    model = C45Classifier(pruning="reduced_error", validation_fraction=1 / fold_count)
    holdout_rows = select_j48_holdout(y.tolist(), fold_count)
    assert model.fit(X, y, weights).tree_.root.size == pytest.approx(
        np.delete(weights, holdout_rows).sum()
    )


def test_holdout_is_stratified_for_any_fraction():
    X, y = make_table(row_count=500)
    tree = C45Classifier(pruning="min_error", validation_fraction=0.4).fit(X, y).tree_
    assert tree.root.size == 300
    np.testing.assert_allclose(tree.root.weights, 0.6 * y.value_counts(sort=False), atol=2)


def test_prune_log_reports_error_of_selected_tree():
    X, y = make_table(row_count=600, missing_fraction=0.1)
    labels = y[400:].astype(object)
    labels.iloc[:5], labels.iloc[5:10] = "never seen", None
    weights = {"k0": 3, "k1": 1, "k2": 1}
    model = C45Classifier(pruning="min_error", missing="branch", class_weight=weights, max_depth=2)
    model.fit(X[:400], y[:400], validation=(X[400:], labels))
    has_class = labels.notna().to_numpy()
    is_misclassified = model.predict(X[400:][has_class]) != labels[has_class]
    error = np.average(is_misclassified, weights=np.where(labels[has_class] == "k0", 3, 1))
    assert model.prune_log_.query("chosen")["validation_error"].item() == pytest.approx(error)


@pytest.mark.parametrize("method", METHODS)
def test_prune_log_is_saved_and_cleared_by_refit(method, tmp_path):
    X, y = make_table()
    model = C45Classifier(pruning=method).fit(X, y)
    model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(load(tmp_path / "model").prune_log_, model.prune_log_)
    assert not hasattr(model.set_params(pruning=None).fit(X, y), "prune_log_")


def test_single_leaf_has_one_pruning_step():
    X, y = make_table()
    assert len(C45Classifier(pruning="best_pruned", max_depth=0).fit(X, y).prune_log_) == 1


def test_invalid_validation_arguments_raise():
    X, y = make_table()
    model = C45Classifier(pruning="min_error")
    for validation, message in [
        (X, "a pair"),
        ((X, y[:5]), "in validation, X has 200 rows"),
        ((X.drop(columns="n0"), y), "in validation, the table lacks the column 'n0'"),
        ((X, ["other"] * 200), "no row of validation"),
    ]:
        with pytest.raises(OnetrunkError, match=message):
            model.fit(X, y, validation=validation)
    with pytest.raises(OnetrunkError, match="pruning must be one of"):
        C45Classifier().fit(X, y, validation=(X, y))
    with pytest.raises(OnetrunkError, match="holds out no row"):
        model.fit(X[:2], y[:2])
