"""The input tables and the expected results of the Weka parity cases."""

import gzip
import json

import pandas as pd
from support.helpers import ROOT

WEKA_CASES = json.loads(gzip.decompress((ROOT / "tests/data/weka-cases.json.gz").read_bytes()))


def load_case_frame(table, key="cells"):
    """Return a table's training rows, or its test rows for `key="probe"`."""
    dtypes = {name: pd.CategoricalDtype(values) for name, values in table["categories"].items()}
    return pd.DataFrame(table[key]).astype({name: dtypes.get(name, float) for name in table[key]})
