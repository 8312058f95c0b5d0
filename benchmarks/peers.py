"""The other ways to run a model. Each maker gives a one-thread predict function, or raises `UnableError`."""

import subprocess
import sys
import venv
from pathlib import Path

import numpy as np

from benchmarks.timing import best_seconds
from benchmarks.workloads import FOLDER

# lleaves needs an llvmlite that is too old for treecomp, so it runs in an environment of its own.
LLEAVES = FOLDER.parent / "lleaves"
LLEAVES_MOST_SPLITS = 25_000  # it compiles 15,000 splits in under a minute, but 76,000 in no less than nine


class UnableError(Exception):
    pass


def booster_of(workload):
    if workload.library == "xgboost":
        import xgboost

        return xgboost.Booster({"nthread": 1}, model_file=workload.model_file())
    import lightgbm

    return lightgbm.Booster(model_file=workload.model_file())


def library(workload, raw=False):
    booster = booster_of(workload)
    if workload.library == "xgboost":
        return lambda X: booster.inplace_predict(X, predict_type="margin" if raw else "value")
    return lambda X: booster.predict(X, raw_score=raw, num_threads=1)


def daal4py(workload):
    try:
        import daal4py
    except ImportError:
        raise UnableError("it runs on x86-64 only") from None
    daal4py.daalinit(1)
    try:
        with np.errstate(over="ignore"):
            model = daal4py.mb.convert_model(booster_of(workload))
    except (TypeError, ValueError) as error:
        raise UnableError("it cannot convert the model") from error
    return model.predict if model.is_regressor_ else model.predict_proba


def onnx_runtime(workload):
    import onnxmltools
    import onnxruntime
    from onnxmltools.convert.common.data_types import FloatTensorType

    inputs = [("rows", FloatTensorType([None, workload.rows().shape[1]]))]
    try:
        if workload.library == "xgboost":
            converted = onnxmltools.convert_xgboost(booster_of(workload), initial_types=inputs)
        else:
            converted = onnxmltools.convert_lightgbm(booster_of(workload), initial_types=inputs, zipmap=False)
    except (KeyError, RuntimeError, TypeError, ValueError) as error:
        raise UnableError("it cannot convert the model") from error
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(converted.SerializeToString(), options)
    scores = [session.get_outputs()[-1].name]
    return lambda X: session.run(scores, {"rows": X})[0]


def timed(make):
    """A peer as a function from a workload and its rows to the seconds that a call takes, and its answers."""

    def measure(workload, rows):
        predict = make(workload)
        return best_seconds(lambda: predict(rows)), predict(rows)

    return measure


def lleaves(workload, rows):
    if workload.library != "lightgbm" or workload.params.get("linear_tree"):
        raise UnableError("it takes only LightGBM models with constant leaves")
    if sum(tree["num_leaves"] - 1 for tree in booster_of(workload).dump_model()["tree_info"]) > LLEAVES_MOST_SPLITS:
        raise UnableError("it would take many minutes to compile")
    python = LLEAVES / "bin" / "python"
    if not (LLEAVES / "ready").exists():
        venv.create(LLEAVES, with_pip=True)
        subprocess.run(
            [python, "-m", "pip", "install", "-q", "lleaves", "llvmlite<0.44"], check=True, stdout=sys.stderr
        )
        (LLEAVES / "ready").touch()
    np.save(exchange := LLEAVES / "rows.npy", rows.astype(np.float64))
    command = [python, "-m", "benchmarks.lleaves_peer", workload.model_file(), exchange]
    return float(subprocess.check_output(command, cwd=Path(__file__).parent.parent)), np.load(exchange)


PEERS = {"library": timed(library), "daal4py": timed(daal4py), "ONNX Runtime": timed(onnx_runtime), "lleaves": lleaves}
