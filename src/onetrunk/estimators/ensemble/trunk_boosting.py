"""Trunk boosting: gradient-boosted trees around a trunk scorecard."""

from collections.abc import Sequence
from dataclasses import fields, replace

from onetrunk.engine.boosting.tree_format import MAX_BINS, MAX_LEAVES
from onetrunk.estimators.scorecard_base import (
    BaseScorecard,
    BaseScorecardClassifier,
    BaseScorecardRegressor,
)
from onetrunk.losses.objectives import REGRESSION_LOSSES, Loss
from onetrunk.model.fitted_model import ModelPart
from onetrunk.training.boosting.fit import fit_boosting
from onetrunk.training.boosting.rounds import BoostingParams
from onetrunk.training.scorecard.dataset import AdditiveDataset
from onetrunk.training.scorecard.fit import AdditiveFit
from onetrunk.training.scorecard.params import ScorecardParams
from onetrunk.utils.param_validation import (
    BOOLEAN,
    NON_NEGATIVE,
    OPEN_FRACTION,
    POSITIVE_FRACTION,
    TREE_COUNT,
    integer_range,
    parameter,
    with_parameters,
)
from onetrunk.utils.typing import Array


@with_parameters
class BoostingFit(BaseScorecard):
    """The parameters and the fit of the boosted trees."""

    n_estimators: int = parameter(
        1000,
        TREE_COUNT,
        doc="""The number of rounds, or with `early_stopping` the maximum. A round adds one tree,
        or one for each of more than two classes.""",
    )
    learning_rate: float = parameter(
        0.08, POSITIVE_FRACTION, doc="The factor by which each tree's values are shrunk."
    )
    max_leaf_nodes: int = parameter(
        31, integer_range(2, MAX_LEAVES), doc="The maximum number of leaves of a tree."
    )
    max_depth: int | None = parameter(
        None, None, integer_range(1), doc="The maximum number of splits on a path."
    )
    min_samples_leaf: int = parameter(
        5,
        integer_range(1),
        doc="""The minimum number of rows in a leaf. It is estimated from the leaf's share of its
        parent's Hessian, which is exact for unweighted squared error.""",
    )
    max_features: float = parameter(
        0.5, POSITIVE_FRACTION, doc="The probability that a node tries each column."
    )
    subsample: float = parameter(
        0.8, POSITIVE_FRACTION, doc="The probability that a tree learns from each row."
    )
    max_bins: int = parameter(
        MAX_BINS - 1,
        integer_range(2, MAX_BINS - 1),
        doc="The maximum number of ranges into which the trees divide a numeric column.",
    )
    l2_regularization: float = parameter(
        0.5,
        NON_NEGATIVE,
        doc="The strength, in units of the Hessian, that shrinks a leaf's value to its parent's.",
    )
    early_stopping: bool = parameter(
        True,
        BOOLEAN,
        doc="""Whether held-out rows choose the number of rounds and the scorecard's weight. The
        trees of three folds are then averaged; above 100,000 rows, there is one holdout.""",
    )
    init: str = parameter(
        "scorecard",
        "scorecard",
        "constant",
        doc="""Whether the model includes a scorecard, or is plain gradient boosting. The
        scorecard's parameters do not shape the trees, except for `monotonic_cst`.""",
    )

    def _fit_predictor(
        self, dataset: AdditiveDataset, losses: Sequence[Loss], params: ScorecardParams
    ) -> AdditiveFit:
        values = {field.name: getattr(self, field.name) for field in fields(BoostingParams)}
        rng = self._create_rng()
        return fit_boosting(dataset, losses, params, BoostingParams(**values), rng, self.workers)


@with_parameters
class TrunkBoostingClassifier(BoostingFit, BaseScorecardClassifier):
    """Gradient-boosted trees around a trunk scorecard, for two or more classes.

    It is the most accurate classifier here, and measures what a scorecard's readability costs.
    `measures()["ScorecardShare"]` is how much of its score the readable part accounts for.

    See Also
    --------
    TrunkScorecardClassifier : The scorecard alone.

    Examples
    --------
    >>> import onetrunk
    >>> X = onetrunk.read_table("examples/credit.csv")
    >>> y = X.pop("class")
    >>> model = onetrunk.TrunkBoostingClassifier(random_state=0).fit(X, y)
    >>> print(model.export_text())
    The scorecard is not the whole model: it accounts for ...% of the score's variance. ...
    """

    _model_parts = ModelPart.BOOSTING | ModelPart.TRUNK | ModelPart.DECISION_RULE


@with_parameters
class TrunkBoostingRegressor(BoostingFit, BaseScorecardRegressor):
    """Gradient-boosted trees around a trunk scorecard, for a number.

    It is the most accurate regressor here, and measures what a scorecard's readability costs.
    `measures()["ScorecardShare"]` is how much of its score the readable part accounts for.

    See Also
    --------
    TrunkScorecardRegressor : The scorecard alone.

    Examples
    --------
    >>> import onetrunk
    >>> X = onetrunk.read_table("examples/credit.csv")
    >>> y = X.pop("credit_amount")
    >>> model = onetrunk.TrunkBoostingRegressor(random_state=0).fit(X, y)
    >>> model.predict_interval(X.head(2), coverage=0.8).shape
    (2, 2)
    """

    _model_parts = ModelPart.BOOSTING | ModelPart.TRUNK

    loss: str = parameter(
        "auto",
        "auto",
        *REGRESSION_LOSSES,
        doc=""""squared_error" and "quantile" use the identity link. "poisson", for a non-negative
        target, and "gamma", for a positive one, use the log link. "auto" selects the loss of the
        scorecard, or "squared_error" if `init` is "constant".""",
    )
    quantile: float = parameter(
        0.5, OPEN_FRACTION, doc='The quantile to predict if `loss` is "quantile".'
    )

    def _select_losses(self, y: Array, target_name: str) -> list[Loss]:
        losses = super()._select_losses(y, target_name)
        return [replace(loss, quantile=float(self.quantile)) for loss in losses]
