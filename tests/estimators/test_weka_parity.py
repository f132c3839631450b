"""Trees, probabilities, measures and text equal those of the reference implementations."""

import re

import numpy as np
import pandas as pd
import pytest
from support.weka_cases import WEKA_CASES, load_case_frame

import onetrunk

ESTIMATOR_CLASSES = {
    "c45": onetrunk.C45Classifier,
    "consolidated": onetrunk.ConsolidatedTreeClassifier,
    "pctbagging": onetrunk.PCTBaggingClassifier,
}
MODEL_CASES = [case for case in WEKA_CASES["cases"] if case["kind"] in ESTIMATOR_CLASSES]
TEXT_CASES = [case for case in MODEL_CASES if "text" in case["expected"]]
SAMPLING_CASES = [case for case in WEKA_CASES["cases"] if case["kind"] == "sampling"]


def parametrize_cases(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case["id"])


def load_training_data(case):
    X = load_case_frame(WEKA_CASES["tables"][case["data"]])
    y = X.pop(X.columns[-1])
    return X, y


def fit_case(case):
    """Return the fitted model, and its tree or trunk."""
    table, fit_params = WEKA_CASES["tables"][case["data"]], {}
    if case["samples"]:
        fit_params["samples"] = [[*map(int, counts)] for counts in table[case["samples"]]]
    model = ESTIMATOR_CLASSES[case["kind"]](**case["params"])
    model.fit(*load_training_data(case), **fit_params)
    return model, model.trunk_ if case["kind"] == "pctbagging" else model.tree_


def assert_same_tree(actual, expected):
    for key in expected.keys() - {"children"}:
        assert actual[key] == pytest.approx(expected[key], abs=1e-6), key
    for pair in zip(actual.get("children", []), expected.get("children", []), strict=True):
        assert_same_tree(*pair)


def collect_leaf_weights(node):
    """Return the total and the misclassified weight of each leaf, in preorder."""
    if "children" in node:
        return [leaf for child in node["children"] for leaf in collect_leaf_weights(child)]
    return [[sum(node["weights"]), sum(node["weights"]) - max(node["weights"])]]


def parse_leaf_weights(text):
    leaves = re.findall(r"\(([\d.]+)(?:/([\d.]+))?\)$", text, re.M)
    return [[float(weight), float(errors or 0)] for weight, errors in leaves]


@parametrize_cases(MODEL_CASES)
def test_model_matches_reference(case):
    (model, tree), expected = fit_case(case), case["expected"]
    assert_same_tree(tree.to_dict(), expected["tree"])
    for index, base_tree in enumerate(expected.get("base_trees", [])):
        assert_same_tree(model.trees_[index].to_dict(), base_tree)
    # The text rounds weights to two decimals.
    np.testing.assert_allclose(
        parse_leaf_weights(str(tree)), collect_leaf_weights(expected["tree"]), 0, 0.005 + 1e-6
    )
    X_test = load_case_frame(WEKA_CASES["tables"][case["data"]], "probe")
    declared_classes = load_training_data(case)[1].cat.categories
    probabilities = pd.DataFrame(expected["proba"], columns=declared_classes)[model.classes_]
    np.testing.assert_allclose(model.predict_proba(X_test), probabilities, atol=1e-6)
    measures = model.measures()
    actual_measures = {name: measures[name] for name in expected["measures"]}
    assert actual_measures == pytest.approx(expected["measures"])


@parametrize_cases(TEXT_CASES)
def test_text_matches_reference(case):
    _, tree = fit_case(case)
    assert str(tree) == case["expected"]["text"]


@parametrize_cases(SAMPLING_CASES)
def test_resamples_match_reference(case):
    (X, y), expected = load_training_data(case), case["expected"]
    model = onetrunk.ConsolidatedTreeClassifier(**case["params"], random_state=0)
    if expected.get("refused"):
        with pytest.raises(onetrunk.ParameterError, match="class"):
            model.draw_samples(y)
        return
    resample_counts = model.draw_samples(y)
    assert resample_counts.sum(axis=1).tolist() == [expected["rows"]] * expected["n_samples"]
    for code, row_count in enumerate(expected.get("class_sizes", [])):
        assert set(resample_counts[:, y.cat.codes == code].sum(axis=1)) == {row_count}
    assert model.fit(X, y).measures()["TrueCoverage"] == pytest.approx(expected["true_coverage"])
