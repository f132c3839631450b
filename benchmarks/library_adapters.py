"""onetrunk and its peers behind one interface, each configured for the same work on one thread.

Only onetrunk's public names are used, so that the benchmark can compare releases.
"""

import pickle
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn import ensemble, tree
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import onetrunk

SCIKIT_LEARN_SCRIPT = """
import pickle, sys, pandas
task, table, model, output = sys.argv[1:]
with open(model, "rb") as file:
    model = pickle.load(file)
X = pandas.read_csv(table)
y = X.pop("label")
if task == "train":
    with open(output, "wb") as file:
        pickle.dump(model.fit(X, y), file)
else:
    X.join(pandas.DataFrame(model.predict_proba(X))).assign(label=y).to_csv(output, index=False)
"""

CLASS_NAME_PREFIXES = {
    "trunk-forest": "TrunkForest",
    "pctbagging": "PCTBagging",
    "consolidated": "ConsolidatedTree",
    "c45": "C45",
    "rules": "C45Rules",
    "bagging": "BaggedTrees",
    "boosting": "BoostedTrees",
    "random-trees": "RandomTrees",
    "clustering-tree": "ClusteringTree",
    "clustering-forest": "ClusteringForest",
}

# By default these use balanced resamples, or calibrate by further fits. The peers do not.
PARITY_PARAMETERS = {"consolidated": {"class_mix": "free"}, "boosting": {"calibrate": False}}


class OnetrunkAdapter:
    """Calls an estimator. `interface` is the input type: "pandas", "numpy" or "polars"."""

    name, supports_explain = "onetrunk", True

    def __init__(self, learner, tree_count, interface="pandas", **parameters):
        parameters |= {"random_state": 0} | ({"n_estimators": tree_count} if tree_count else {})
        prefix = CLASS_NAME_PREFIXES[learner]
        self.classifier = getattr(onetrunk, f"{prefix}Classifier")(**parameters)
        self.classifier.set_params(**PARITY_PARAMETERS.get(learner, {}))
        self.create_regressor = lambda: getattr(onetrunk, f"{prefix}Regressor")(**parameters)
        self.interface = interface

    def __repr__(self):
        return f"{self.name} {self.classifier.get_params()} {self.interface}"

    def prepare_input(self, dataset):
        if self.interface == "polars":
            import polars

            return dataset._replace(X=polars.from_pandas(dataset.X))
        return dataset._replace(X=dataset.X.to_numpy()) if self.interface == "numpy" else dataset

    def select_estimator(self, dataset):
        """Return the regressor for the multi-target dataset, and the classifier for the others."""
        return self.classifier if dataset.y.ndim == 1 else self.create_regressor()

    def fit(self, dataset):
        self.model = self.select_estimator(dataset).fit(*dataset)

    def count_rounds(self):
        return len(self.model.trees_)

    def predict(self, dataset):
        getattr(self.model, "predict_proba", self.model.predict)(dataset.X)

    def explain(self, dataset):
        self.model.explain(dataset.X)

    def save(self, path):
        self.model.save(path)

    def load(self, path):
        onetrunk.load(path)


class ScikitLearnAdapter(OnetrunkAdapter):
    """Calls a scikit-learn estimator. One-hot encoding of categories is included in the time."""

    name = "scikit-learn"

    def __init__(self, classifier, regressor, interface):
        self.classifier, self.interface = classifier.set_params(random_state=0), interface
        self.create_regressor = lambda: regressor.set_params(random_state=0)

    def fit(self, dataset):
        X, y, sample_weight = dataset
        categorical = list(X.select_dtypes("category")) if self.interface == "pandas" else []
        self.encoder = FunctionTransformer()
        if categorical:
            self.encoder = make_column_transformer(
                (OneHotEncoder(handle_unknown="ignore"), categorical), remainder="passthrough"
            )
        self.estimator = self.select_estimator(dataset)
        self.estimator.fit(self.encoder.fit_transform(X), y, sample_weight)
        self.model = make_pipeline(self.encoder, self.estimator) if categorical else self.estimator

    def count_rounds(self):
        return len(self.estimator.estimators_)

    def explain(self, dataset):
        """Compute each feature's path contribution to one class's probability, without text."""
        X, contributions = self.encoder.transform(dataset.X), 0
        X = X.astype(np.float32) if sparse.issparse(X) else np.asarray(X, np.float32)
        for base_estimator in getattr(self.estimator, "estimators_", [self.estimator]):
            nodes = base_estimator.tree_
            probabilities = nodes.value[:, 0, 0]
            split_nodes = np.flatnonzero(nodes.children_left >= 0)
            children = np.r_[nodes.children_left[split_nodes], nodes.children_right[split_nodes]]
            parents = np.r_[split_nodes, split_nodes]
            deltas = probabilities[children] - probabilities[parents]
            node_contributions = sparse.csr_array(
                (deltas, (children, nodes.feature[parents])), (nodes.node_count, X.shape[1])
            )
            contributions += nodes.decision_path(X) @ node_contributions

    def save(self, path):
        path.write_bytes(pickle.dumps(self.model))

    def load(self, path):
        pickle.loads(path.read_bytes())


class SubprocessAdapter:
    """Times a whole process that reads a CSV file. The caller sets `working_directory`."""

    supports_explain = False

    def prepare_input(self, dataset):
        path = self.working_directory / f"{len(dataset.y)}.csv"
        dataset.X.assign(label=dataset.y).to_csv(path, index=False)
        return path

    def run_python(self, *arguments):
        command = [sys.executable, *map(str, arguments)]
        subprocess.run(command, check=True, capture_output=True, cwd=self.working_directory)


class OnetrunkCommandAdapter(SubprocessAdapter):
    name = "onetrunk"

    def __init__(self, learner, tree_count):
        parameters = PARITY_PARAMETERS.get(learner, {})
        parameters = parameters | ({"n_estimators": tree_count} if tree_count else {})
        assignments = (f"--set={name}={value}" for name, value in parameters.items())
        self.learner_options = ["--learner", learner, *assignments]

    def fit(self, path):
        options = ["--categorical", "label", "--no-scores", "--jobs", 1, *self.learner_options]
        self.run_python("-m", "onetrunk", "train", path, "-o", "model", *options)

    def predict(self, path):
        self.run_python("-m", "onetrunk", "predict", "model", path, "-o", "scored.csv", "--jobs", 1)


class ScikitLearnScriptAdapter(SubprocessAdapter):
    name = "a scikit-learn script"

    def __init__(self, classifier):
        self.classifier = classifier

    def __repr__(self):
        return f"{self.name} {self.classifier.get_params()}"

    def fit(self, path):
        (self.working_directory / "classifier").write_bytes(pickle.dumps(self.classifier))
        self.run_python("-c", SCIKIT_LEARN_SCRIPT, "train", path, "classifier", "model")

    def predict(self, path):
        self.run_python("-c", SCIKIT_LEARN_SCRIPT, "predict", path, "model", "scored.csv")


class YdfAdapter:
    name, supports_explain = "YDF", False  # its Shapley values cost far more than contributions

    def __init__(self, tree_count, **parameters):
        self.parameters = {"num_trees": tree_count, "max_depth": -1, "min_examples": 2} | parameters

    def __repr__(self):
        return f"{self.name} {self.parameters}"

    def prepare_input(self, dataset):
        text_dtypes = dict.fromkeys(dataset.X.select_dtypes("category"), object)
        weights = {} if dataset.sample_weight is None else {"weight": dataset.sample_weight}
        return dataset.X.astype(text_dtypes).copy().assign(label=dataset.y, **weights)

    def fit(self, frame):
        import ydf

        ydf.verbose(0)
        self.model = ydf.RandomForestLearner(
            label="label",
            weights="weight" if "weight" in frame else None,
            compute_oob_performances=False,
            winner_take_all=False,
            num_threads=1,
            **self.parameters,
        ).train(frame)

    def predict(self, frame):
        self.model.predict(frame, num_threads=1)

    def save(self, path):
        path.write_bytes(self.model.serialize())

    def load(self, path):
        import ydf

        ydf.deserialize_model(path.read_bytes())


class WekaAdapter:
    name, supports_explain = "Weka", False

    def __init__(self, command):
        self.class_name, *self.options = f"weka.classifiers.{command}".split()

    def __repr__(self):
        return f"{self.class_name} {self.options}"

    def prepare_input(self, dataset):
        from weka.core import converters, jvm

        jvm.start(max_heap_size="8g", logging_level=50)
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "table.arff")
            path.write_text(_format_arff(dataset))
            loader = converters.Loader("weka.core.converters.ArffLoader")
            return loader.load_file(str(path), class_index="last")

    def fit(self, instances):
        from weka.classifiers import Classifier

        self.model = Classifier(self.class_name, options=self.options)
        self.model.build_classifier(instances)

    def count_rounds(self):
        return max(1, str(self.model).count("Weight: "))

    def predict(self, instances):
        self.model.jobject.distributionsForInstances(instances.jobject)

    def save(self, path):
        self.model.serialize(str(path))

    def load(self, path):
        from weka.core import serialization

        serialization.read(str(path))


def _format_arff(dataset):
    """Return `dataset` as ARFF text, with each category replaced by its code."""
    frame = dataset.X.assign(label=dataset.y).astype({"label": "category"})
    header = ""
    for index, name in enumerate(frame):
        attribute_type = "numeric"
        if frame[name].dtype == "category":
            codes = range(len(frame[name].cat.categories))
            attribute_type = "{" + ",".join(map(str, codes)) + "}"
            frame[name] = frame[name].cat.codes.astype("Int64").replace(-1, None)
        header += f"@attribute a{index} {attribute_type}\n"
    if dataset.sample_weight is not None:
        frame["weight"] = np.char.mod("{%.6f}", dataset.sample_weight)
    return f"@relation t\n{header}@data\n" + frame.to_csv(header=False, index=False, na_rep="?")


def _create_scikit_learn_estimators(learner, tree_count, max_depth):
    """Return the classifier that is equivalent to `learner`, and the regressor or None."""
    c45_like = {"criterion": "entropy", "min_samples_leaf": 2}
    match learner:
        case "pctbagging" | "bagging" | "consolidated":
            return ensemble.RandomForestClassifier(tree_count, max_features=None, **c45_like), None
        case "random-trees" | "trunk-forest":
            return ensemble.RandomForestClassifier(tree_count), None
        case "boosting":
            base_estimator = tree.DecisionTreeClassifier(max_depth=max_depth, **c45_like)
            return ensemble.AdaBoostClassifier(base_estimator, n_estimators=tree_count), None
        case "c45":
            return tree.DecisionTreeClassifier(**c45_like), None
    leaf_size = {"min_samples_leaf": OnetrunkAdapter(learner, None).classifier.min_samples_leaf}
    if learner == "clustering-tree":
        return tree.DecisionTreeClassifier(**leaf_size), tree.DecisionTreeRegressor(**leaf_size)
    forests = ensemble.RandomForestClassifier, ensemble.RandomForestRegressor
    return tuple(forest(tree_count, max_features="sqrt", **leaf_size) for forest in forests)


def _get_weka_command(learner, tree_count):
    match learner:
        case "random-trees" | "trunk-forest" | "clustering-forest":
            return f"trees.RandomForest -I {tree_count}"
        case "c45":
            return "trees.J48"
        case "clustering-tree":
            return "trees.J48 -U -M 5"
        case "rules":
            return "rules.PART"
    meta_classifier = "AdaBoostM1" if learner == "boosting" else "Bagging"
    return f"meta.{meta_classifier} -I {tree_count} -W weka.classifiers.trees.J48"


def create_peer_adapters(learner, tree_count, interface, use_weka, max_depth=None):
    """Return an adapter for each installed library that has an equivalent of `learner`."""
    if use_weka or learner == "rules":
        has_weka = shutil.which("java") and find_spec("weka")
        return [WekaAdapter(_get_weka_command(learner, tree_count))] if has_weka else []
    classifier, regressor = _create_scikit_learn_estimators(learner, tree_count, max_depth)
    if interface == "command":
        return [ScikitLearnScriptAdapter(classifier)]
    peers = [ScikitLearnAdapter(classifier, regressor, interface)]
    if find_spec("ydf") and learner in ("pctbagging", "bagging", "consolidated"):
        peers.append(YdfAdapter(tree_count, num_candidate_attributes=-1))
    if find_spec("ydf") and learner in ("random-trees", "trunk-forest"):
        peers.append(YdfAdapter(tree_count))
    return peers
