"""A newly saved model uses the keys that format version 1 specifies."""

import json
import zipfile

import pytest
from support.helpers import ROOT

import onetrunk

SAVED_MODELS = sorted((ROOT / "tests/data/format-1").glob("*.onetrunk"))


def read_model_document(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("model.json"))["model"]


def collect_key_paths(value, prefix=()):
    if isinstance(value, list):
        return {path for item in value for path in collect_key_paths(item, prefix)}
    if not isinstance(value, dict):
        return {prefix}
    return {path for key, item in value.items() for path in collect_key_paths(item, (*prefix, key))}


@pytest.mark.parametrize("path", SAVED_MODELS, ids=lambda path: path.stem)
def test_saved_keys_match_format_1(path, tmp_path):
    onetrunk.load(path).save(tmp_path / "model.onetrunk")
    actual = collect_key_paths(read_model_document(tmp_path / "model.onetrunk"))
    expected = collect_key_paths(read_model_document(path))
    assert actual >= expected
    # Only a parameter that format 1 lacks adds a key.
    assert all("settings" in key_path for key_path in actual - expected)
