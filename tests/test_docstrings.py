"""Every public name has a complete numpydoc docstring, whose examples run."""

import doctest
import inspect
import re

import pytest
from sklearn.base import BaseEstimator
from support.helpers import ROOT

import onetrunk
from onetrunk.io.read_options import ReadOptions

PUBLIC_OBJECTS = {name: getattr(onetrunk, name) for name in onetrunk.__all__}
CLASSES = {name: value for name, value in PUBLIC_OBJECTS.items() if inspect.isclass(value)}
ESTIMATOR_NAMES = [name for name, cls in CLASSES.items() if issubclass(cls, BaseEstimator)]
FUNCTION_NAMES = [name for name, value in PUBLIC_OBJECTS.items() if inspect.isfunction(value)]
# Functions that document each keyword of their `**options`, and the class that receives them.
OPTION_CLASSES = {"read_table": ReadOptions}


def parse_section(documented, title):
    """Return the description of each entry in a numpydoc section, by name."""
    pattern = rf"^{title}\n-+\n(.*?)(?=^\S[^\n]*\n-+$|\Z)"
    section = re.search(pattern, inspect.cleandoc(documented.__doc__), re.M | re.S)
    entries = re.findall(
        r"^(\S.*?)(?: : .*)?$((?:\n .*|\n$)*)", section[1] if section else "", re.M
    )
    return {
        name.lstrip("*"): description.strip()
        for names, description in entries
        for name in names.split(", ")
    }


def assert_parameters_documented(documented, expected_names):
    descriptions = parse_section(documented, "Parameters")
    assert sorted(descriptions) == sorted(expected_names)
    assert [name for name, description in descriptions.items() if not description] == []


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_estimator_documents_all_parameters(name):
    assert_parameters_documented(CLASSES[name], CLASSES[name]().get_params(deep=False))


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_estimator_documents_attributes(name):
    descriptions = parse_section(CLASSES[name], "Attributes")
    assert descriptions and all(descriptions.values())


def test_override_shows_own_default_and_inherited_description():
    base, derived = onetrunk.BaggedTreesClassifier, onetrunk.RandomTreesClassifier
    assert "criterion : {'gain_ratio', 'gain'}, default='gain_ratio'\n" in base.__doc__
    assert "criterion : {'gain_ratio', 'gain'}, default='gain'\n" in derived.__doc__
    expected = parse_section(base, "Parameters")["criterion"]
    assert parse_section(derived, "Parameters")["criterion"] == expected


@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_function_documents_all_parameters(name):
    function = PUBLIC_OBJECTS[name]
    expected_names = set(inspect.signature(function).parameters)
    if name in OPTION_CLASSES:
        expected_names.remove("options")
        expected_names.update(inspect.signature(OPTION_CLASSES[name]).parameters)
    assert_parameters_documented(function, expected_names)


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_examples_exist_and_pass(name, monkeypatch):
    monkeypatch.chdir(ROOT)
    documented = PUBLIC_OBJECTS[name]
    assert re.search(r"^Examples\n-+\n.*>>> ", inspect.cleandoc(documented.__doc__), re.M | re.S)
    runner = doctest.DocTestRunner(
        verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    # Empty globals, so that an example must import what it uses.
    for test in doctest.DocTestFinder().find(documented, globs={}):
        assert runner.run(test).failed == 0
