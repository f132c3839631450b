"""Time onetrunk against peer libraries, warm and on one thread each, and print Markdown tables.

    python benchmarks/speed.py [FILE ...] [--suite core] [--only TEXT]

Peers that are not installed are skipped: `pip install ".[bench]"` installs them, and Weka also
requires Java.
"""

import argparse
import statistics
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from datasets import SYNTHETIC_DATASETS, VARIANTS
from library_adapters import OnetrunkAdapter, OnetrunkCommandAdapter, create_peer_adapters
from timing import measure_tasks

DEFAULT_TASKS = ("fit", "predict")
DEFAULT_DATASET, LARGE_DATASET = "20,000 rows", "100,000 rows"
SHAPE_DATASETS = [
    *(name for name in SYNTHETIC_DATASETS if name not in (LARGE_DATASET, "8 targets")),
    *(f"{DEFAULT_DATASET}+{variant}" for variant in VARIANTS),
]
TREE_COUNTS = {  # in the suites that run every learner
    "trunk-forest": 100,
    "pctbagging": 10,
    "consolidated": 10,
    "c45": None,
    "rules": None,
    "bagging": 10,
    "boosting": 10,
    "random-trees": 50,
    "clustering-tree": None,
    "clustering-forest": 50,
}


class Case(NamedTuple):
    title: str
    dataset_name: str
    adapter: OnetrunkAdapter | OnetrunkCommandAdapter
    peers: list  # each task is compared with the fastest of these adapters
    tasks: tuple


def format_title(*parts, **parameters):
    return ", ".join([*parts, *(f"{name}={value}" for name, value in parameters.items())])


def create_peer_case(
    learner,
    dataset_name,
    tree_count,
    tasks=DEFAULT_TASKS,
    interface="pandas",
    use_weka=False,
    **parameters,
):
    """Compare `learner` with the equivalent estimators of other libraries."""
    # Only Weka sends a missing value down all branches, as onetrunk does.
    use_weka = use_weka or dataset_name.endswith("+missing")
    peers = create_peer_adapters(learner, tree_count, interface, use_weka, **parameters)
    labels = [f"{tree_count} trees"] * bool(tree_count) + [interface] * (interface != "pandas")
    if learner == "consolidated":  # no peer has it: compare its fit with bagging as many resamples
        tasks = ("fit",)
    if interface == "command":
        adapter = OnetrunkCommandAdapter(learner, tree_count)
    else:
        adapter = OnetrunkAdapter(learner, tree_count, interface, **parameters)
    return Case(format_title(learner, *labels, **parameters), dataset_name, adapter, peers, tasks)


def create_baseline_case(learner, dataset_name, parameters, baseline, label, tasks=("fit",)):
    """Compare `learner` with `baseline`, another onetrunk adapter, which is printed as `label`."""
    baseline.name = label
    adapter = OnetrunkAdapter(learner, None, **parameters)
    return Case(format_title(learner, **parameters), dataset_name, adapter, [baseline], tasks)


def create_core_cases(files):
    """PCTBagging against the Python libraries."""
    return [create_peer_case("pctbagging", name, 50) for name in [*files, LARGE_DATASET]]


def create_weka_cases(files):
    """PCTBagging against Weka, with the variants of the first file."""
    names = [*files, *(f"{file}+{variant}" for file in files[:1] for variant in VARIANTS)]
    return [create_peer_case("pctbagging", name, 50, use_weka=True) for name in names]


def create_toolbox_cases(files):
    """The other learners. Boosting is timed per round."""
    names, tasks = [*files, LARGE_DATASET], ("round",)
    return [
        *(create_peer_case("c45", name, None) for name in names),
        *(create_peer_case("random-trees", name, 50) for name in names),
        *(create_peer_case("trunk-forest", name, 100) for name in names),
        *(create_peer_case("boosting", name, 10, tasks, max_depth=8) for name in names),
        *(create_peer_case("boosting", name, 5, tasks, use_weka=True) for name in names),
        create_peer_case("clustering-tree", "8 targets", None),
        create_peer_case("clustering-forest", "8 targets", 10),
    ]


def create_cost_cases(files):
    """The expensive options against onetrunk's plain learners, and two threads against one."""
    name = files[0] if files else DEFAULT_DATASET
    bagging = OnetrunkAdapter("pctbagging", 50, trunk_size=0)
    resampling = {"n_estimators": 50, "class_mix": "free"}
    threaded_learners = {"pctbagging": {}, "c45": {}, "boosting": {"n_estimators": 10}}
    return [
        create_baseline_case("consolidated", name, resampling, bagging, "bagging"),
        create_baseline_case("pctbagging", name, {"trunk_size": 0.5}, bagging, "bagging"),
        create_baseline_case("rules", name, {}, OnetrunkAdapter("c45", None), "c45"),
        *(
            create_baseline_case(
                learner,
                LARGE_DATASET,
                {"n_jobs": 2} | parameters,
                OnetrunkAdapter(learner, None, **parameters),
                "one thread",
                DEFAULT_TASKS,
            )
            for learner, parameters in threaded_learners.items()
        ),
    ]


def create_shape_cases(files):
    """Every learner and task on every shape. On 1,000,000 rows: two trees, and no rules."""
    tasks, cases = (*DEFAULT_TASKS, "explain", "save", "load"), []
    for name in SHAPE_DATASETS:
        for learner, tree_count in TREE_COUNTS.items():
            if name != "1,000,000 rows":
                cases.append(create_peer_case(learner, name, tree_count, tasks))
            elif learner != "rules":
                cases.append(create_peer_case(learner, name, tree_count and 2, tasks))
    return cases


def create_interface_cases(files):
    """Every learner with NumPy input, with Polars input, and on the command line."""
    tasks_by_interface = {
        "numpy": (*DEFAULT_TASKS, "one row"),
        "polars": DEFAULT_TASKS,
        "command": DEFAULT_TASKS,
    }
    return [
        create_peer_case(learner, DEFAULT_DATASET, tree_count, tasks, interface)
        for interface, tasks in tasks_by_interface.items()
        for learner, tree_count in TREE_COUNTS.items()
        if (learner, interface) != ("rules", "command")  # its peer, Weka, has no script adapter
    ]


SUITES = {
    "core": create_core_cases,
    "weka": create_weka_cases,
    "toolbox": create_toolbox_cases,
    "costs": create_cost_cases,
    "shapes": create_shape_cases,
    "interfaces": create_interface_cases,
}


def run_case(case, peer_cache):
    """Yield a table row for each task that a peer completed. `peer_cache` avoids retiming peers."""
    measurements = measure_tasks(case.adapter, case.dataset_name, case.tasks)
    peer_measurements = {}
    for peer in case.peers:
        key = repr(peer), case.dataset_name
        if not set(case.tasks) <= peer_cache.get(key, {}).keys():
            peer_cache[key] = measure_tasks(peer, case.dataset_name, case.tasks)
        peer_measurements[peer.name] = peer_cache[key]
    for task in case.tasks:
        seconds_by_peer = {
            name: values[task] for name, values in peer_measurements.items() if task in values
        }
        if not seconds_by_peer:
            continue
        fastest_peer = min(seconds_by_peer, key=seconds_by_peer.get)
        memory = f"{measurements['memory']:.0f} / {peer_measurements[fastest_peer]['memory']:.0f}"
        yield {
            "learner": case.title,
            "table": Path(case.dataset_name).name.replace(".arff", ""),
            "task": task,
            "seconds": measurements[task],
            "peer": fastest_peer,
            "its seconds": seconds_by_peer[fastest_peer],
            "ratio": seconds_by_peer[fastest_peer] / measurements[task],
            "peak MB": memory if task in ("fit", "round") else "",
        }


def print_row(values):
    texts = (f"{value:.3g}" if isinstance(value, float) else value for value in values)
    print("|", " | ".join(texts), "|", flush=True)


def run_suite(suite, cases):
    """Print each row when it is measured, then each task's mean ratio and three worst cases."""
    rows, peer_cache = [], {}
    print(f"\n{suite}\n")
    for row in (row for case in cases for row in run_case(case, peer_cache)):
        if not rows:
            print_row(row.keys())
            print_row(["---"] * len(row))
        print_row(row.values())
        rows.append(row)
    for task, task_rows in pd.DataFrame(rows).groupby("task", sort=False) if rows else ():
        print(f"\nGeometric mean for {task}: {statistics.geometric_mean(task_rows['ratio']):.2f}")
        for row in task_rows.nsmallest(3, "ratio").itertuples():
            print(f"- {row.ratio:.2f} for {row.learner} on {row.table}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("files", nargs="*", help="tables to use besides the synthetic ones")
    parser.add_argument("--suite", choices=SUITES, action="append", help="default: core and weka")
    parser.add_argument("--only", action="append", help="run cases whose learner or table has this")
    options = parser.parse_args()
    for suite in options.suite or ["core", "weka"]:
        cases = [
            case
            for case in SUITES[suite](options.files)
            if any(text in f"{case.title} {case.dataset_name}" for text in options.only or [""])
        ]
        run_suite(suite, cases)


if __name__ == "__main__":
    main()
