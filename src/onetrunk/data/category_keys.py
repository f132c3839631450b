"""Find the keys under which other spellings and types of a value match a column's categories.

A value matches a category where only one can be meant: ` Rent ` is `rent`, 2116 is `02116`, and
True is `Yes`. A key that two categories share matches neither.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from onetrunk.data.encoding_rule import (
    EXCEL_ERRORS,
    KEY_FUNCTIONS,
    MISSING_CODE,
    MISSING_TEXTS,
    find_code,
    normalize_number,
)

type KeyTables = dict[str, dict[str, int]]

_BOOLEAN_WORDS = [("false", "true"), ("no", "yes")]
_BOOLEAN_SYMBOLS = [("f", "t"), ("n", "y"), ("0.0", "1.0")]  # these have other meanings too
_BLANK_TEXTS = ("", "?", "nan", *EXCEL_ERRORS)  # "NA" can be a category
_LONG_INTEGER = re.compile(r"\s*[+-]?\d{16,}\s*")  # a double could round it to another code
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?!\d{3}\b)")


class Spelling(NamedTuple):
    """A text that matches a category, and the kind of key by which it does."""

    text: str
    key_kind: str
    code: int


def list_spellings(codes: Mapping[str, int], key_tables: KeyTables) -> list[Spelling]:
    """Return the usual spellings of the keys, for a consumer that cannot compute every key.

    They are in the order of `key_tables`, so the first whose key matches a value has its code.
    """
    texts = [*codes, *(key for table in key_tables.values() for key in table)]
    texts += [key.removesuffix(".0") for key in key_tables.get("number", ())]
    cases = (convert(t) for t in texts for convert in (str, str.upper, str.title, str.capitalize))
    remaining = dict.fromkeys(
        v for text in cases for v in (text, unicodedata.normalize("NFD", text))
    )
    spellings = []
    for key_kind, table in key_tables.items():
        for text in list(remaining):
            if (key := KEY_FUNCTIONS[key_kind](text)) in table:
                spellings.append(Spelling(text, key_kind, table[key]))
                del remaining[text]
    return spellings


def build_key_tables(
    codes: Mapping[str, int], has_floats: bool, missing_markers: Iterable[str], has_other: bool
) -> KeyTables:
    """Return the smallest `EncodingRule.key_tables` for the category texts in `codes`."""
    tables = {
        key_kind: _keep_unique_keys((make_key(text), code) for text, code in codes.items())
        for key_kind, make_key in KEY_FUNCTIONS.items()
        if key_kind != "number"
    }
    number_keys = [
        (normalize_number(_DECIMAL_COMMA.sub(".", text)), code)
        for text, code in codes.items()
        if has_floats or not _LONG_INTEGER.fullmatch(text)
    ]
    folded, numbers = tables["folded"], _keep_unique_keys(number_keys)
    aliases = _find_boolean_aliases(folded | numbers, len(codes))
    is_boolean = len(codes) == len(set(aliases.values())) == 2
    for key in {key for key, _ in number_keys if key}.difference(numbers):
        if (code := codes.get(key.removesuffix(".0"))) is not None:
            folded.setdefault(key, code)  # of `7` and `007`, the double 7.0 is the first
    aliases |= _keep_unique_keys(
        (alias, code) for key, code in numbers.items() for alias in _find_float32_aliases(key)
    )
    if has_other:  # otherwise, every value without a category is missing
        is_numeric = 0 < len(codes) == sum(key is not None for key, _ in number_keys)
        texts = [*(MISSING_TEXTS if is_numeric or is_boolean else _BLANK_TEXTS), *missing_markers]
        keys = (normalize_number(text) or KEY_FUNCTIONS["folded"](text) or "" for text in texts)
        aliases = dict.fromkeys(keys, MISSING_CODE) | aliases
    for key, code in aliases.items():
        (numbers if normalize_number(key) else folded).setdefault(key, code)
    return _drop_implied_keys(tables | {"number": numbers})


def _keep_unique_keys(pairs: Iterable[tuple[str | None, int]]) -> dict[str, int]:
    distinct_pairs = dict.fromkeys(pairs)
    counts = Counter(key for key, _ in distinct_pairs)
    return {key: code for key, code in distinct_pairs if key is not None and counts[key] == 1}


def _find_boolean_aliases(codes_by_key: Mapping[str, int], category_count: int) -> dict[str, int]:
    """Return the code of each spelling of a boolean, if the categories use exactly one pair."""
    pairs = [pair for pair in _BOOLEAN_WORDS if not codes_by_key.keys().isdisjoint(pair)]
    if category_count == 2:
        pairs += [pair for pair in _BOOLEAN_SYMBOLS if codes_by_key.keys() >= set(pair)]
    # Alone among other categories, `NO` can be a country.
    if len(pairs) != 1 or (category_count > 1 and not codes_by_key.keys() >= set(pairs[0])):
        return {}
    return {
        spellings[index]: codes_by_key[key]
        for index, key in enumerate(pairs[0])
        for spellings in _BOOLEAN_WORDS + _BOOLEAN_SYMBOLS
        if key in codes_by_key
    }


def _find_float32_aliases(key: str) -> list[str]:
    """Return the number `key` after a conversion to float32, in binary and in decimal."""
    if (number := float(key)).is_integer() or not abs(number) < 1e30:
        return []
    rounded = np.float32(number)
    return [] if rounded.is_integer() else [repr(float(rounded)), repr(float(str(rounded)))]


def _drop_implied_keys(tables: KeyTables) -> KeyTables:
    """Drop each key to which the more lenient tables give the same code."""
    result: KeyTables = {}
    for key_kind, codes in reversed(tables.items()):
        if needed := {key: code for key, code in codes.items() if find_code(result, key) != code}:
            result = {key_kind: needed} | result
    return result
