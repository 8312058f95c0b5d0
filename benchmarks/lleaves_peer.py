"""Times lleaves, in its own environment: MODEL ROWS.npy. It prints the seconds and leaves its answers in ROWS.npy."""

import sys

import lleaves
import numpy as np

from benchmarks.timing import best_seconds

model_file, exchange = sys.argv[1:]
model, rows = lleaves.Model(model_file), np.load(exchange)
model.compile(cache=model_file + ".lleaves")
print(best_seconds(lambda: model.predict(rows, n_jobs=1)))
np.save(exchange, model.predict(rows, n_jobs=1))
