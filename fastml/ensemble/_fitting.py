"""Fitting sampled members. Each task is a value, so that it can go to another process."""

from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from fastml._core.gate import Array, Data, Indices
from fastml._core.members import run_members
from fastml.kernels import runtime, trees
from fastml.tree._base import Training
from fastml.tree._rules import rules_for
from fastml.tree._trees import grow

from ._members import part_of, require_weights, seeded_copy
from ._sampling import RowSampler

ROWS_PER_BATCH = 100_000  # Over all its trees: enough to pay for a task.
ROWS_PER_CALL = 30_000  # Likewise, to pay for a call of the kernel.
FEWEST_ROWS = 3000  # Likewise, to pay for waking a thread.


class Plan(NamedTuple):
    """What sets one member apart."""

    seed: int
    features: Indices | None
    params: dict[str, Any]


@dataclass(frozen=True)
class TreeFitter:
    template: Any
    sampler: RowSampler
    training: Training
    idle: list[trees.Grower] = field(default_factory=list)
    """Fresh working memory would cost a page fault for every few rows."""

    def fit_all(self, plans: list[Plan], verbose: object) -> list[Any]:
        n_threads, n_values = runtime.thread_count(), len(plans) * self.sampler.n_rows
        n_batches = min(len(plans), n_threads * -(-n_values // (ROWS_PER_BATCH * n_threads)))
        if n_values < FEWEST_ROWS and len(self.training.table.columns) < 100:
            n_batches = 1
        edges = [len(plans) * batch // n_batches for batch in range(n_batches + 1)]
        batches = [plans[first:stop] for first, stop in pairwise(edges)]
        fitted = run_members(self._fit_batch, batches, verbose=verbose, label="Batches of trees")
        return [tree for batch in fitted for tree in batch]

    def _fit_batch(self, plans: list[Plan]) -> list[Any]:
        grower, fitted, sampler = None, [], self.sampler
        with suppress(IndexError):
            grower = self.idle.pop()
        are_alike = all(plan.features is None and not plan.params for plan in plans)
        at_once = max(1, ROWS_PER_CALL // sampler.n_rows) if are_alike else 1
        for first in range(0, len(plans), at_once):
            some, features = plans[first : first + at_once], plans[first].features
            members = [seeded_copy(self.template, seed, **params) for seed, _, params in some]
            training = self.training if features is None else self.training.select(features)
            grower = grower or training.grower()
            rules = rules_for(members[0], len(sampler.present), len(training.table.columns))
            grow(members, training, grower, [sampler.member_weights(p.seed) for p in some], rules)
            fitted += members
        self.idle.extend([grower] if grower else [])
        return fitted


@dataclass(frozen=True)
class AnyFitter:
    template: Any
    sampler: RowSampler
    X: Data
    y: Array

    def fit_all(self, plans: list[Plan], verbose: object) -> list[Any]:
        return run_members(self._fit_one, plans, verbose=verbose, label="Members", data=self.X)

    def _fit_one(self, plan: Plan) -> Any:
        member, sampler = seeded_copy(self.template, plan.seed, **plan.params), self.sampler
        options = {}
        if sampler.weights is not None and not sampler.replace:
            require_weights(member, "which is needed without bootstrap")
        elif not _weighs_as_repeats(member):
            rows = sampler.rows(plan.seed)
            return member.fit(part_of(self.X, rows, plan.features), self.y[rows])
        weights = sampler.member_weights(plan.seed)
        rows = np.flatnonzero(weights)
        if (weights[rows] != 1).any():
            options["sample_weight"] = weights[rows]
        return member.fit(part_of(self.X, rows, plan.features), self.y[rows], **options)


def _weighs_as_repeats(member: Any) -> bool:
    """Then a bootstrap is a third fewer rows. But a heavy row is still only one neighbour."""
    return has_fit_parameter(member, "sample_weight") and not hasattr(member, "kneighbors")
