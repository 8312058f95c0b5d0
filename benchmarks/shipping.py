"""Times a model as a wheel beside the JIT, and as WebAssembly beside onnxruntime-web. It needs Node.js and npm.

python -m benchmarks.shipping [WORKLOAD ...]
"""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import numpy as np

import treecomp
from benchmarks import peers, timing
from benchmarks.workloads import FIRST_HELD_OUT_ROW, FOLDER, WORKLOADS

N_ROWS = 10_000
COLD_START = """
import time, numpy
start = time.perf_counter()
import {name}
{name}.predict(numpy.zeros((1, {width}), "float32"))
print(time.perf_counter() - start)
"""


def time_wheel(workload, rows, environment):
    name = workload.name.replace("-", "_")
    source = peers.model_of(workload)
    python = environment / "bin/python"
    wheel = treecomp.package(source, environment, name=name, threads=1)
    subprocess.run([python, "-m", "pip", "install", "-q", wheel], check=True)
    program = COLD_START.format(name=name, width=rows.shape[1])
    cold = statistics.median(float(subprocess.check_output([python, "-I", "-c", program])) for _ in range(7))

    sys.path.append(str(next(environment.glob("lib/*/site-packages"))))
    models = {"wheel": import_module(name), "JIT": treecomp.compile(source, threads=1)}
    assert np.array_equal(*(model.predict_raw(rows) for model in models.values()))
    print(f"{workload.name}: {cold * 1e3:.1f} ms from import to the first prediction")
    for size in 1, N_ROWS:
        batches = timing.batches_of(rows, size)
        seconds = timing.call_seconds({label: (model.predict_raw, batches) for label, model in models.items()})
        print(f"  {size:6} rows, ns a row:", {label: round(times[0] / size * 1e9) for label, times in seconds.items()})


def time_web(workload, rows, folder):
    source = peers.model_of(workload)
    treecomp.export(source, folder / "model.wasm", input="float32")
    (folder / "model.onnx").write_bytes(peers.to_onnx(workload).SerializeToString())
    rows.tofile(folder / "rows.f32")
    treecomp.compile(source).predict_raw(rows).tofile(folder / "margins")
    print("  in Node.js, ns a row:", json.loads(subprocess.check_output(["node", "shipping.mjs"], cwd=folder)))


def main(names):
    web = FOLDER.parent / "web"
    web.mkdir(parents=True, exist_ok=True)
    subprocess.run(["npm", "install", "--silent", "--prefix", web, "onnxruntime-web"], check=True)
    shutil.copy(Path(__file__).with_suffix(".mjs"), web)
    with tempfile.TemporaryDirectory() as environment:
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        for name in names:
            workload = WORKLOADS[name]
            rows = np.ascontiguousarray(workload.rows()[FIRST_HELD_OUT_ROW:][:N_ROWS], np.float32)
            time_wheel(workload, rows, Path(environment))
            time_web(workload, rows, web)


if __name__ == "__main__":
    main(sys.argv[1:] or ["xgb-d6", "lgb-31", "cat-d6"])
