"""Run rounds of the boosting kernel on one or more threads, and collect the trees."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from onetrunk.engine.boosting.builder import boost
from onetrunk.engine.boosting.state import BoostingState, KernelParams, allocate_trees
from onetrunk.engine.boosting.tree_format import NO_MASK, TreeArrays
from onetrunk.engine.jit.synchronization import IS_CANCELLED
from onetrunk.parallel.thread_team import ThreadTeam


class Booster:
    """One sequence of trees, and the scores that it gives all rows."""

    def __init__(self, state: BoostingState, params: KernelParams) -> None:
        self.state, self.params = state, params
        self.batches = list[TreeArrays]()
        self._round_count = 0
        # Compile or load the kernel now: a `ThreadTeam` would take that wait for busy cores.
        boost(state.select_threads(1), params, allocate_trees(0, 2, False), 0, 0)

    def run_rounds(self, round_count: int, team: ThreadTeam) -> None:
        """Add a batch of rounds. `team` has at most as many threads as the state."""
        state = self.state.select_threads(team.size)
        leaf_count = state.leaves.shape[1]
        has_categories = bool(state.features["is_categorical"].any())
        trees = allocate_trees(round_count * len(state.y), leaf_count, has_categories)
        state.barrier[:] = state.mask_count[:] = 0
        try:
            team.run(partial(boost, state, self.params, trees, self._round_count))
        except BaseException:  # Otherwise the other threads would wait for this one forever.
            state.barrier[IS_CANCELLED] = 1
            raise
        self.batches.append(trees._replace(masks=trees.masks[: state.mask_count[0]].copy()))
        self._round_count += round_count


def concatenate_trees(batches: Iterable[TreeArrays]) -> TreeArrays:
    """Join batches of trees, of which there is at least one."""
    batches = list(batches)
    trees = TreeArrays(*map(np.concatenate, zip(*batches, strict=True)))
    mask_counts = np.array([len(batch.masks) for batch in batches])
    offsets = np.repeat(mask_counts.cumsum() - mask_counts, [len(b.splits) for b in batches])
    masks = trees.splits["mask"]
    masks += np.where(masks == NO_MASK, 0, offsets[:, None]).astype(masks.dtype)
    return trees
