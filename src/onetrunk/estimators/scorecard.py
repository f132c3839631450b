"""The trunk scorecard: an additive model whose printed lines are the whole model."""

from collections.abc import Sequence
from typing import Any

from onetrunk.estimators.method_docs import document_arguments
from onetrunk.estimators.scorecard_base import (
    BaseScorecard,
    BaseScorecardClassifier,
    BaseScorecardRegressor,
)
from onetrunk.losses.objectives import (
    Loss,
)
from onetrunk.model.fitted_model import ModelPart
from onetrunk.model.scorecard.card import Scorecard
from onetrunk.training.scorecard.dataset import AdditiveDataset
from onetrunk.training.scorecard.fit import AdditiveFit, fit_scorecard
from onetrunk.training.scorecard.params import ScorecardParams
from onetrunk.utils.param_validation import (
    with_parameters,
)
from onetrunk.utils.typing import Array


@with_parameters
class ScorecardFit(BaseScorecard):
    """The fit of a scorecard alone."""

    def _fit_predictor(
        self, dataset: AdditiveDataset, losses: Sequence[Loss], params: ScorecardParams
    ) -> AdditiveFit:
        return fit_scorecard(dataset, losses, params, self.workers)


@with_parameters
class TrunkScorecardClassifier(ScorecardFit, BaseScorecardClassifier):
    """A points table for two or more classes, with a small trunk of segments.

    A row's raw score is an intercept plus the lines that it matches: steps of one column, the
    same within a segment, and a few interactions. The data decide how many lines there are.
    The fit draws no random numbers, so `random_state` has no effect.

    See Also
    --------
    TrunkScorecardRegressor : The same for a number.

    Examples
    --------
    >>> import onetrunk
    >>> X = onetrunk.read_table("examples/credit.csv")
    >>> y = X.pop("class")
    >>> model = onetrunk.TrunkScorecardClassifier(max_lines=20).fit(X, y)
    >>> print(model.scorecard_)
    Scorecard for class: ... lines from 1,000 rows. ...
    >>> model.predict_points(X.head(2))
    array([..., ...])
    """

    _model_parts = ModelPart.SCORECARD | ModelPart.TRUNK | ModelPart.DECISION_RULE

    @document_arguments
    def predict_points(self, X: Any) -> Array:
        """Add up the points of the lines that each row matches. It requires two classes.

        Returns
        -------
        points : ndarray of int of shape (n_samples,)
            More points mean a lower risk of the positive class.
        """
        card: Scorecard = self.scorecard_
        return card.compute_points(self.encode(X), self.workers)


@with_parameters
class TrunkScorecardRegressor(ScorecardFit, BaseScorecardRegressor):
    """A table of amounts or factors that predicts a number, with a small trunk of segments.

    A row's raw score is an intercept plus the lines that it matches: steps of one column, the
    same within a segment, and a few interactions. Under the log link, the lines multiply.
    The fit draws no random numbers, so `random_state` has no effect.

    See Also
    --------
    TrunkScorecardClassifier : The same for classes.

    Examples
    --------
    >>> import onetrunk
    >>> X = onetrunk.read_table("examples/credit.csv")
    >>> y = X.pop("credit_amount")
    >>> model = onetrunk.TrunkScorecardRegressor(loss="gamma", max_lines=20).fit(X, y)
    >>> print(model.scorecard_)
    Scorecard for credit_amount: ... lines from 1,000 rows. Multiply ...
    """

    _model_parts = ModelPart.SCORECARD | ModelPart.TRUNK
