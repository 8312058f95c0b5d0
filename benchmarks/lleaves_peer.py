"""Times lleaves, in its own environment: MODEL ROWS.npy THREADS SIZE...

It prints each size's seconds as JSON, and leaves its answers in ROWS.npy.
"""

import functools
import json
import sys

import lleaves
import numpy as np

from benchmarks.timing import batches_of, call_seconds

model_file, exchange, threads, *sizes = sys.argv[1:]
model, rows = lleaves.Model(model_file), np.load(exchange)
model.compile(cache=model_file + ".lleaves")
predict = functools.partial(model.predict, n_jobs=int(threads))
print(json.dumps([call_seconds({size: (predict, batches_of(rows, int(size)))})[size] for size in sizes]))
np.save(exchange, predict(rows))
