"""The columns of an experiment's results, and whether greater values of each are better."""

from onetrunk.evaluation.metrics import METRICS

KEY_COLUMNS = ("data", "learner", "repeat", "fold")
TIME_COLUMNS = ("fit_time", "predict_time")
ROW_COUNT_COLUMNS = ("train_rows", "test_rows")
SIZE_COLUMNS = ("NumInnerNodes", "ExplanationLength")

_TREE_MEASURES = ("NumLeaves", "NumRules", *SIZE_COLUMNS, "WeightedExplanationLength")
_TREE_STATISTICS = ("", "Avg", "Mdn", "Min", "Max", "Dev", "Sum")
_TIMED_STAGES = ("Resampling", "TrainingWholeCT", "TrainingPartialCT", "TrainingAssocBagging")

# The keys of the estimators' `measures()`.
_MAXIMIZED_MEASURES = (
    "TrueCoverage",
    "ScorecardShare",
    *(f"{statistic}PercBaseTreesPreservingStructure" for statistic in ("Avg", "Mdn", "Min", "Max")),
)
_MINIMIZED_MEASURES = (
    *(statistic + name for name in _TREE_MEASURES for statistic in _TREE_STATISTICS),
    *(f"ElapsedTime{stage}" for stage in _TIMED_STAGES),
    "TreeSize",
    "ChosenTrunkSize",
    "MinSamplesSplit",
    "Shrinkage",
    "DevPercBaseTreesPreservingStructure",
    "NumberSamplesByCoverage",
    "OutOfBagError",
    "NumTrees",
    "NumLines",
    "NumTerms",
    "NumInteractions",
    "NumRuns",
    "NumColumns",
    "NumRegions",
)

GREATER_IS_BETTER = (
    {name: metric.greater_is_better for name, metric in METRICS.items()}
    | dict.fromkeys(_MAXIMIZED_MEASURES, True)
    | dict.fromkeys((*TIME_COLUMNS, *_MINIMIZED_MEASURES), False)
)
