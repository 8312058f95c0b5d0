"""The loop of gradient boosting: derivatives, a sample, and a tree for each output, until enough or no better."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from treecomp.errors import InputError
from treecomp.ir import Array
from treecomp.train.boosting.grower import Grower
from treecomp.train.boosting.layout import bin_with_categories, lay_out
from treecomp.train.boosting.losses import Loss
from treecomp.train.boosting.ordered import SupportingModels
from treecomp.train.boosting.samples import Sampler
from treecomp.train.boosting.settings import goss_rates, limits_of, plan_of
from treecomp.train.boosting.steps import Stepper, sample_at
from treecomp.train.boosting.validation import Validation, target_lines
from treecomp.train.examples import Examples
from treecomp.train.kernels.nodes import Tree
from treecomp.train.parameters import features_to_draw

_VALUES_FOR_A_THREAD = 30_000  # with fewer, sharing a job takes longer than doing it
_DIVERGED = 1e4  # times the loss at the start


@dataclass
class History:
    start: Array
    trees: list[Tree] = field(default_factory=list)
    training_loss: list[float] = field(default_factory=list)  # after each round
    validation_loss: list[float] = field(default_factory=list)


class Booster:
    """`settings` is the estimator."""

    def __init__(
        self, examples: Examples, loss: Loss, directions: Array, settings: Any, threads: int, rng: np.random.Generator
    ) -> None:
        table, weights, y = examples.table, examples.weights, target_lines(examples.labels, examples.y)
        self._loss, self._settings, self._rng = loss, settings, rng
        plan, rates = plan_of(settings, is_sparse=len(table.starts) > 0), goss_rates(settings)
        limits = limits_of(settings, plan, int(np.count_nonzero(weights)), bool(directions.any()))
        self._is_newton = settings.gain == "newton" or (settings.gain == "auto" and not limits.is_symmetric)
        threads = min(threads, 1 + (len(table.narrow) + len(table.wide)) // _VALUES_FOR_A_THREAD)
        bins = bin_with_categories(table, examples.n_categories, weights, settings.max_bins, threads)
        layout = lay_out(table, bins, 1 if limits.is_symmetric else limits.min_count, settings.bundle_features, threads)
        layout.features["is_category"], layout.features["direction"] = examples.n_categories >= 0, directions
        self._features, self._start = np.sort(layout.part_features), loss.start(y, weights)
        self._main, self._total_weight = sample_at(self._start, y, weights), float(weights.sum())
        self._supporting = SupportingModels(loss, self._main, rng) if settings.ordered_boosting else None
        self._sampler = Sampler(
            self._supporting.has_gradient if self._supporting else weights > 0, settings.subsample, rates
        )
        self._all_rows = np.flatnonzero(weights).astype(np.uint32) if self._supporting else None
        self._grower = Grower(table, bins, layout, limits, plan, threads)
        self._stepper = Stepper(loss, limits, layout.features, float(settings.learning_rate), self._grower.most_nodes)

    def run(self, validation: Validation | None, stops_early: bool, report: Callable[[int], None]) -> History:
        """When it stops early, the history's trees end at the round with the least validation loss."""
        settings, history, best_round, bar = self._settings, History(self._start), 0, math.inf
        last_gain, first_loss = 0, self._evaluate()
        if validation:
            validation.begin(self._start)
        with self._grower:
            self._draw_features()
            for round in range(settings.n_estimators):
                history.trees += self._round(validation)
                history.training_loss.append(loss := self._evaluate())
                if not abs(loss) <= _DIVERGED * abs(first_loss) + 1e-9 * (1 + np.abs(self._start).max()) ** 2:
                    change = f"by round {round + 1} the loss went from {first_loss:.3g} to {loss:.3g}"
                    raise InputError(f"training diverged: {change}; lower learning_rate, or raise l2_regularization")
                report(round + 1)
                if validation:
                    history.validation_loss.append(loss := validation.mean(self._loss))
                    best_round = round if loss < history.validation_loss[best_round] else best_round
                    if loss < bar:
                        last_gain, bar = round, loss - settings.tol * abs(loss)
                    if stops_early and round - last_gain >= settings.n_iter_no_change:
                        break
        if stops_early:
            del history.trees[(best_round + 1) * len(self._start) :]
        return history

    def _evaluate(self) -> float:
        if self._supporting:
            self._supporting.evaluate()
        return self._loss.evaluate(self._main) / self._total_weight

    def _round(self, validation: Validation | None) -> list[Tree]:
        main, sampler, grower, supporting = self._main, self._sampler, self._grower, self._supporting
        source, seed, trees = supporting or main, int(self._rng.random() * 2**30), []
        weights = sampler.draw(source.gradients, source.hessians, main.weights, seed)
        for output in range(len(self._start)):
            if self._settings.max_features_per_tree is not None:
                self._draw_features()
            hessians = source.hessians[output] if self._is_newton else weights
            tree = grower.grow(source.gradients[output], hessians, sampler.rows, sampler.count, seed + output)
            if supporting and self._all_rows is not None:
                supporting.step(self._stepper, output, tree, grower.leaves)
                self._stepper.step(main, output, tree, grower.leaves, self._all_rows, main.weights)
            else:
                self._stepper.step(main, output, tree, grower.leaves, sampler.rows[: sampler.count], weights)
            if validation:
                validation.add(output, tree, grower.leaves)
            trees.append(tree)
        return trees

    def _draw_features(self) -> None:
        features, settings = self._features, self._settings
        if len(features):
            count = features_to_draw(settings.max_features_per_tree, len(features))
            features = self._rng.choice(features, count, replace=False) if count < len(features) else features
            self._grower.use_features(features, features_to_draw(settings.max_features, count))
