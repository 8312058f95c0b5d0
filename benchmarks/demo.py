"""Trains a model on real data, compiles it, checks it against its library, and prints both speeds."""

import time

import numpy as np
import xgboost

import treecomp
from benchmarks.timing import best_seconds
from benchmarks.workloads import FIRST_HELD_OUT_ROW, late_flights

rows, late = late_flights()
print(f"Training XGBoost on {FIRST_HELD_OUT_ROW:,} flights from New York, to tell which will be late...")
classifier = xgboost.XGBClassifier(n_estimators=300, max_depth=6, learning_rate=0.1)
classifier.fit(rows[:FIRST_HELD_OUT_ROW], late[:FIRST_HELD_OUT_ROW])
rows, late = np.ascontiguousarray(rows[FIRST_HELD_OUT_ROW:]), late[FIRST_HELD_OUT_ROW:]

start = time.perf_counter()
model = treecomp.compile(classifier, threads=1)
print(f"Compiled {model.forest.summary} in {time.perf_counter() - start:.2f} s.")

np.testing.assert_array_equal(model.predict_raw(rows), classifier.predict(rows, output_margin=True))
print(f"On {len(rows):,} other flights, every margin equals XGBoost's bit for bit.")
print(f"The model is right about {np.mean(model.predict(rows) == late):.1%} of them.")

classifier.set_params(n_jobs=1)
theirs, ours = (best_seconds(lambda m=m: m.predict_proba(rows)) / len(rows) * 1e9 for m in (classifier, model))
print(f"One thread: XGBoost {theirs:,.0f} ns a row, treecomp {ours:,.0f} ns a row, {theirs / ours:.0f}x as fast.")
