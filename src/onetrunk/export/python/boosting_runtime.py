"""The predictor of exported trunk boosting."""

from typing import Any

from onetrunk.export.python.scorecard_runtime import Predictor


class BoostingPredictor(Predictor):
    """A scorecard plus trees. A node is a leaf's value, or a tuple of a test and its children.

    The test is a threshold to exceed or, if that is None, a bit for each category code.
    """

    def __init__(self, spec: dict[str, Any]) -> None:
        super().__init__(spec)
        conditions = [(f, t, int(bits, 16), missing) for f, t, bits, missing in spec["conditions"]]
        leaf_values, self.roots = spec["leaf_values"], []
        for splits, root in spec["trees"]:
            nodes: list[Any] = []
            for index, *references in splits:
                *test, includes_missing = conditions[index]
                children = [nodes[i] if i >= 0 else leaf_values[~i] for i in references]
                nodes.append((*test, children[not includes_missing], *children))
            self.roots.append(nodes[root] if splits else leaf_values[~root])

    def compute_raw_scores(self, encoded_row: list[Any]) -> list[float]:
        totals = list(super().compute_raw_scores(encoded_row))
        for tree, node in enumerate(self.roots):
            while type(node) is tuple:
                feature, threshold, bits, missing_child, true_child, false_child = node
                if (value := encoded_row[feature]) is None:
                    node = missing_child
                elif bits >> value & 1 if threshold is None else value > threshold:
                    node = true_child
                else:
                    node = false_child
            totals[tree % len(totals)] += node
        return totals
