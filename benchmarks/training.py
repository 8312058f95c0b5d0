"""Times `fit` beside the peers'. Each fit has a process of its own, so that its peak memory can be read."""

import gc
import importlib
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.datasets import load_iris, make_classification
from sklearn.metrics import roc_auc_score

from benchmarks.timing import megabytes
from benchmarks.workloads import documents, flights, kept

_SYNTH = {"n_informative": 20, "n_clusters_per_class": 8, "flip_y": 0.1, "random_state": 0}


def _split(X, y, n_train, held_out_from=None):
    held_out = slice(held_out_from or n_train, (held_out_from or n_train) + 50_000)
    return X[:n_train].copy(), y[:n_train], X[held_out].copy(), y[held_out]


def _one_hot_flights():
    table, delay = flights()
    table = pd.get_dummies(table[:150_000].astype({"month": str, "day": str}))
    return _split(table.to_numpy("float32"), (delay[:150_000] > 15).astype(int), 100_000)


DATA = {
    "synth": lambda: _split(*make_classification(300_000, 28, **_SYNTH), 100_000, 150_000),
    "small": lambda: load_iris(return_X_y=True) * 2,
    "wide": lambda: _split(*make_classification(10_000, 2000, n_informative=20, random_state=0), 5_000),
    "long": lambda: _split(*make_classification(1_050_000, 28, **_SYNTH), 1_000_000),
    "7 classes": lambda: _split(
        *make_classification(100_000, 54, n_informative=30, n_classes=7, random_state=0), 50_000
    ),
    "sparse": lambda: _split(*documents(), 50_000),
    "one-hot": _one_hot_flights,
}


@dataclass(frozen=True)
class Trainer:
    name: str
    path: str
    options: dict = field(default_factory=dict)
    threads_option: str | None = None

    def make(self, threads):
        module, _, kind = self.path.rpartition(".")
        own = {self.threads_option: threads} if self.threads_option else {}
        return getattr(importlib.import_module(module), kind)(**self.options, **own, random_state=0)


def _ours(kind, threads_option="n_jobs", **options):
    return Trainer("treecomp", f"treecomp.train.{kind}", options, threads_option)


TREE = [_ours("DecisionTreeClassifier", None), Trainer("scikit-learn", "sklearn.tree.DecisionTreeClassifier")]
FOREST = [
    _ours("RandomForestClassifier", n_estimators=20),
    Trainer("scikit-learn", "sklearn.ensemble.RandomForestClassifier", {"n_estimators": 20}, "n_jobs"),
    Trainer("scikit-learn-intelex", "sklearnex.ensemble.RandomForestClassifier", {"n_estimators": 20}, "n_jobs"),
]
ADABOOST = [
    _ours("AdaBoostClassifier", n_estimators=30),
    Trainer("scikit-learn", "sklearn.ensemble.AdaBoostClassifier", {"n_estimators": 30}),
]
CLASSIC = {"one full tree": TREE, "forest of 20": FOREST, "AdaBoost, 30 stumps": ADABOOST}
CLASSIC_RUNS = [(name, data, 1, own) for data in ("synth", "small", "wide", "long") for name, own in CLASSIC.items()]
CLASSIC_RUNS.insert(2, ("forest of 20", "synth", 2, FOREST))


_ROUNDS = {"n_estimators": 100, "learning_rate": 0.1}


def _boosting(name="treecomp", **options):
    plain = {**_ROUNDS, "early_stopping": False, "subsample": 1.0, "max_features": None}
    leaf_wise = {"growth": "leaf_wise", "l2_regularization": 0, "min_samples_leaf": 20}
    return Trainer(name, "treecomp.train.GradientBoostingClassifier", plain | leaf_wise | options, "n_jobs")


_LEAF_WISE_XGBOOST = {**_ROUNDS, "grow_policy": "lossguide", "max_leaves": 31, "max_depth": 0}
BOOSTING = [
    _boosting(),
    Trainer("LightGBM", "lightgbm.LGBMClassifier", {**_ROUNDS, "verbose": -1}, "n_jobs"),
    Trainer("XGBoost", "xgboost.XGBClassifier", _LEAF_WISE_XGBOOST, "n_jobs"),
    Trainer("HistGradientBoosting", "sklearn.ensemble.HistGradientBoostingClassifier", {"early_stopping": False}),
]
_QUIET = {"verbose": False, "allow_writing_files": False}
SYMMETRIC = [  # at the rate that CatBoost picks for itself here
    _boosting(growth="symmetric", learning_rate=0.5, l2_regularization=3, min_samples_leaf=1),
    Trainer("CatBoost", "catboost.CatBoostClassifier", {**_QUIET, "iterations": 100}, "thread_count"),
]
BOOSTING_RUNS = [
    *(("100 rounds, 31 leaves", "synth", threads, BOOSTING) for threads in (1, 2)),
    *(("100 symmetric trees", "synth", threads, SYMMETRIC) for threads in (1, 2)),
    *(("100 rounds, 31 leaves", data, 1, BOOSTING) for data in ("small", "wide", "long", "7 classes")),
    ("100 rounds, 31 leaves", "sparse", 1, BOOSTING[:-1]),  # the last takes no sparse rows
    ("GOSS", "long", 1, [_boosting(sampling="goss"), _boosting("without it")]),
    ("feature bundling", "one-hot", 1, [_boosting(), _boosting("without it", bundle_features=False), BOOSTING[1]]),
]


def _measure(trainer, data, threads):
    """Seconds for the quickest fit, megabytes that the first one adds at its peak, and the held-out AUC."""
    X, y, held_out, truth = kept(f"training-{data}.pickle", DATA[data])
    few = np.random.default_rng(0).permutation(len(y))[:150]
    trainer.make(threads).fit(X[few], y[few])  # loads the library's code
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, times = megabytes("VmRSS"), []
    while sum(times) < 3 and len(times) < 50:
        model, start = trainer.make(threads), time.perf_counter()
        model.fit(X, y)
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            memory = megabytes("VmHWM") - before
    scores = model.predict_proba(held_out)
    scores = scores[:, 1] if scores.shape[1] == 2 else scores / scores.sum(axis=1, keepdims=True)
    return min(times), memory, roc_auc_score(truth, scores, multi_class="ovr")


def measure(trainer, data, threads):
    kept(f"training-{data}.pickle", DATA[data])
    spawn = multiprocessing.get_context("spawn")
    with mock.patch.dict(os.environ, OMP_NUM_THREADS=str(threads)), ProcessPoolExecutor(1, spawn) as pool:
        return pool.submit(_measure, trainer, data, threads).result()


def against_peers(runs):
    """A row for each trainer of each run, with treecomp's lead over it."""
    for name, data, threads, trainers in runs:
        times = []
        for number, trainer in enumerate(trainers):
            try:
                seconds, memory, auc = measure(trainer, data, threads)
            except ImportError:  # scikit-learn-intelex runs on x86-64 only
                continue
            times.append(seconds)
            yield {
                "model": "" if number else name,
                "data": "" if number else data + f", {threads} threads" * (threads > 1),
                "trainer": trainer.name,
                "seconds": f"{seconds:#.3g}".rstrip("."),
                "MB": f"{memory:.0f}",
                "AUC": f"{auc:.4f}",
                "lead": f"{seconds / times[0]:.1f}x" if number else "",
            }


_FIRST_FIT = """
import sys, time, numpy, sklearn.base
start = time.perf_counter()
from treecomp import train
X = numpy.random.default_rng(0).normal(size=(100, 4))
getattr(train, sys.argv[1])().fit(X, X[:, 0] > 0)
print(time.perf_counter() - start)
"""


def first_fits(kinds):
    for kind in kinds:
        with tempfile.TemporaryDirectory() as cache:
            command, environment = [sys.executable, "-c", _FIRST_FIT, kind], os.environ | {"NUMBA_CACHE_DIR": cache}
            first, later = (float(subprocess.check_output(command, env=environment)) for _ in range(2))
        yield {"estimator": kind, "on a new machine": f"{first:.1f}", "in a later process": f"{later:.2f}"}
