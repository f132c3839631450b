"""Conversion of Weka option strings to estimators."""

import pytest
from support.helpers import make_table
from support.weka_cases import WEKA_CASES

import onetrunk
from onetrunk import ParameterError, from_weka_options

CLASSES_BY_KIND = {
    "c45": ("J48", onetrunk.C45Classifier),
    "consolidated": ("J48Consolidated", onetrunk.ConsolidatedTreeClassifier),
    "sampling": ("J48Consolidated", onetrunk.ConsolidatedTreeClassifier),
    "pctbagging": (
        "weka.classifiers.trees.J48PartiallyConsolidated",
        onetrunk.PCTBaggingClassifier,
    ),
}


def get_changed_parameters(estimator):
    defaults = type(estimator)().get_params()
    return {
        name: value for name, value in estimator.get_params().items() if value != defaults[name]
    }


def test_reference_option_strings_yield_their_parameters():
    for case in WEKA_CASES["cases"]:
        weka_class, estimator_class = CLASSES_BY_KIND[case["kind"]]
        estimator = from_weka_options(f"{weka_class} {case['weka_options']}")
        assert type(estimator) is estimator_class
        for name, value in case["params"].items():
            assert repr(getattr(estimator, name)) == repr(value), case["id"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("J48 -C 0.25 -M 2 -L -batch-size 100", {}),
        (
            "J48 -R -N 5 -Q 7",
            {"pruning": "reduced_error", "validation_fraction": 0.2, "random_state": 7},
        ),
        ("J48Consolidated", {"n_estimators": 5, "replace": False}),
        ("J48Consolidated -RM-C -RM-N 99.0 -RM-B -2 -RM-D 50.0", {"replace": False}),
        (
            "J48PartiallyConsolidated -PCTB-V 2 -PCTB-P",
            {
                "n_estimators": 5,
                "replace": False,
                "class_mix": "balanced",
                "trunk_size": 20,
                "prune_trunk": True,
            },
        ),
        (
            "weka.classifiers.meta.Bagging -P 80 -S 3 -num-slots 1 -I 7 "
            "-W weka.classifiers.trees.J48 -- -C 0.1 -S",
            {
                "sample_size": 0.8,
                "random_state": 3,
                "n_estimators": 7,
                "confidence": 0.1,
                "subtree_raising": False,
                "missing": "spread",
                "binary_splits": False,
                "thresholds": "observed",
            },
        ),
        (
            'AdaBoostM1 -P 100 -W "J48 -M 4"',
            {
                "n_estimators": 10,
                "algorithm": "freund",
                "min_samples_leaf": 4,
                "missing": "spread",
                "binary_splits": False,
                "thresholds": "observed",
            },
        ),
    ],
)
def test_omitted_options_take_weka_defaults(text, expected):
    estimator, (X, y) = from_weka_options(text), make_table()
    assert get_changed_parameters(estimator) == {"min_gap": 1e-5, "random_state": 1} | expected
    assert estimator.fit(X, y).score(X, y) > 0.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must start with one of J48"),
        ("-C 0.1", "got '-C'"),
        ("RandomForest", "got 'RandomForest'"),
        ("J48 -Z 3", "unknown option -Z"),
        ("J48 -RM-C", "unknown option -RM-C"),
        ("J48 -C", "-C requires a value"),
        ("J48 -C nan", "-C must be a number; got 'nan'"),
        ("J48 -C 0.9", "confidence must be"),
        ("J48 -M 2.5", "-M must be an integer; got 2.5"),
        ("J48 -U -U", "-U is given more than once"),
        ("J48 -R -U", "-R cannot be combined"),
        ("J48 -N 5", "-N requires -R"),
        ("J48 -R -N 0", "-N must be at least 2"),
        ("J48 '", "cannot parse"),
        ("J48Consolidated -R", "only in a single J48"),
        ("J48PartiallyConsolidated -PCTB-PC 8", "from 0 to 7"),
        ("Bagging -I 5", "must be J48"),
        ("Bagging -W J48 -- -I 5", "J48: unknown option -I"),
        ("AdaBoostM1 -Q -W J48", "resampling"),
        ("AdaBoostM1 -P 90 -W J48", "-P must be 100"),
    ],
)
def test_invalid_options_raise_parameter_error(text, message):
    with pytest.raises(ParameterError, match=message):
        from_weka_options(text)
