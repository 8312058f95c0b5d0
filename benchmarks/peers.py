"""The other ways to run a model. Each maker gives a predict function, or raises `UnableError`."""

import functools
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import threadpoolctl

import treecomp
from benchmarks.timing import best_seconds
from benchmarks.workloads import FOLDER

# lleaves needs an llvmlite and a Python that are too old for treecomp, so it runs in an environment of its own.
LLEAVES = FOLDER.parent / "lleaves"
LLEAVES_PYTHON = "python3.12"
LLEAVES_MOST_SPLITS = 25_000  # it compiles 15,000 splits in under a minute, but 76,000 in no less than nine
LIGNUM_MOST_SPLITS = 130_000  # that its optional compiler takes in a minute
ONNX_MOST_SPLITS = 100_000  # of a booster, for its converter


class UnableError(Exception):
    pass


def _require_few_splits(workload, most):
    if len(treecomp.load(workload.source()).trees.splits) > most:
        raise UnableError("it would take minutes to compile or convert the model")


def model_of(workload):
    """The model in its own library."""
    if workload.library == "xgboost":
        import xgboost

        return xgboost.Booster({"nthread": 1}, model_file=workload.source())
    if workload.library == "lightgbm":
        import lightgbm

        return lightgbm.Booster(model_file=workload.source())
    if workload.library == "catboost":
        import catboost

        estimator = (
            catboost.CatBoostRegressor if workload.params["loss_function"] == "RMSE" else catboost.CatBoostClassifier
        )
        return estimator().load_model(str(workload.source()))
    return workload.source()


def scorer(model):
    """The method that gives a model's scores: its probabilities, if it has any."""
    return getattr(model, next(name for name in ("predict_proba", "score_samples", "predict") if hasattr(model, name)))


def library(workload, threads=1, raw=False):
    model = model_of(workload)
    if workload.library == "xgboost":
        model.set_param("nthread", threads)
        return lambda X: model.inplace_predict(X, predict_type="margin" if raw else "value")
    if workload.library == "lightgbm":
        return lambda X: model.predict(X, raw_score=raw, num_threads=threads)
    if workload.library == "catboost":
        predict = functools.partial(model.predict, prediction_type="RawFormulaVal") if raw else scorer(model)
        return lambda X: predict(X, thread_count=threads)
    threadpoolctl.threadpool_limits(threads, "openmp")
    model.n_jobs = threads
    if raw and hasattr(model, "score_samples"):
        raise UnableError("an isolation forest does not show its margin")
    return getattr(model, "decision_function", scorer(model)) if raw else scorer(model)


def daal4py_model(workload, threads=1):
    try:
        import daal4py
    except ImportError:
        raise UnableError("it runs on x86-64 only") from None
    daal4py.daalinit(threads)
    try:
        with np.errstate(over="ignore"):
            return daal4py.mb.convert_model(model_of(workload))
    except (TypeError, ValueError) as error:
        raise UnableError("it cannot convert the model") from error


def daal4py(workload, threads=1):
    model = daal4py_model(workload, threads)
    return model.predict if model.is_regressor_ else model.predict_proba


def lignum(workload, threads=1, compiles=False):
    import lignum

    if workload.library == "sklearn":
        raise UnableError("it takes no models of scikit-learn")
    try:
        model = lignum.load(str(workload.source()))
        if compiles:
            _require_few_splits(workload, LIGNUM_MOST_SPLITS)
            model.compile()
    except (RuntimeError, ValueError) as error:
        raise UnableError("it cannot read the model") from error
    return lambda X: model.predict(X, n_jobs=threads)


def hessboost(workload, threads=1):
    """Its one pool of threads takes its size from the environment, when it is first used."""
    if workload.library not in ("xgboost", "lightgbm"):
        raise UnableError("it takes only models of XGBoost and LightGBM")
    if os.environ.setdefault("RAYON_NUM_THREADS", str(threads)) != str(threads):
        raise UnableError("it has another count of threads in this process")
    import hessboost

    try:
        model = hessboost.Booster(workload.source())
    except hessboost.ModelFormatError as error:
        raise UnableError("it cannot read the model") from error
    return lambda X: model.predict_row(X[0]) if len(X) == 1 and type(X) is np.ndarray else model.predict(X)


def _random_forest_to_onnx(model):
    """skl2onnx makes the same operator, but takes minutes over millions of nodes."""
    from onnx import TensorProto, helper

    trees = [estimator.tree_ for estimator in model.estimators_]
    sizes = [tree.node_count for tree in trees]
    tree_ids = np.repeat(np.arange(len(trees)), sizes)
    node_ids = np.concatenate([np.arange(size) for size in sizes])

    def joined(field):
        return np.concatenate([getattr(tree, field) for tree in trees])

    is_leaf = joined("children_left") < 0
    values = joined("value").reshape(len(is_leaf), -1)
    leaves, targets = np.nonzero(values * is_leaf[:, None])
    attributes = {
        "nodes_treeids": tree_ids,
        "nodes_nodeids": node_ids,
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_featureids": joined("feature").clip(0),
        "nodes_values": joined("threshold"),
        "nodes_truenodeids": joined("children_left").clip(0),
        "nodes_falsenodeids": joined("children_right").clip(0),
        "target_treeids": tree_ids[leaves],
        "target_nodeids": node_ids[leaves],
        "target_ids": targets,
        "target_weights": values[leaves, targets] / len(trees),
    }
    lists = {name: array.tolist() for name, array in attributes.items()}
    width = values.shape[1]
    node = helper.make_node(
        "TreeEnsembleRegressor", ["rows"], ["scores"], None, None, "ai.onnx.ml", n_targets=width, **lists
    )
    rows = helper.make_tensor_value_info("rows", TensorProto.FLOAT, [None, model.n_features_in_])
    scores = helper.make_tensor_value_info("scores", TensorProto.FLOAT, [None, width])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    return helper.make_model(helper.make_graph([node], "forest", [rows], [scores]), opset_imports=opsets, ir_version=8)


def to_onnx(workload):
    import onnx
    import onnxmltools
    from onnxmltools.convert.common.data_types import FloatTensorType

    model, inputs = model_of(workload), [("rows", FloatTensorType([None, workload.rows().shape[1]]))]
    if workload.library != "sklearn":
        _require_few_splits(workload, ONNX_MOST_SPLITS)
    if workload.library == "xgboost":
        return onnxmltools.convert_xgboost(model, initial_types=inputs)
    if workload.library == "lightgbm":
        return onnxmltools.convert_lightgbm(model, initial_types=inputs, zipmap=False)
    if workload.params.get("kind", "").startswith("RandomForest"):
        return _random_forest_to_onnx(model)
    if workload.library == "sklearn":
        import skl2onnx  # which does not import beside every release of scikit-learn

        options = {"zipmap": False} if hasattr(model, "predict_proba") else None
        return skl2onnx.to_onnx(model, workload.rows()[:1], options=options, target_opset={"": 17, "ai.onnx.ml": 3})
    model.save_model(path := str(FOLDER / f"{workload.name}.onnx"), format="onnx")
    exported = onnx.load(path)
    # Its last node turns each row's probabilities into a dict, which is no part of what we time.
    probabilities = exported.graph.node.pop().input[0]
    exported.graph.output[-1].CopyFrom(onnx.helper.make_tensor_value_info(probabilities, onnx.TensorProto.FLOAT, None))
    return exported


def onnx_runtime(workload, threads=1):
    import onnxruntime

    try:
        converted = to_onnx(workload)
    except (ImportError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise UnableError("it cannot convert the model") from error
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(converted.SerializeToString(), options)
    rows, scores = session.get_inputs()[0].name, [session.get_outputs()[-1].name]
    shift = getattr(model_of(workload), "offset_", None)  # an isolation forest's graph gives its decision function
    return lambda X: session.run(scores, {rows: X})[0] if shift is None else session.run(scores, {rows: X})[0] + shift


def timed(make):
    """A peer as a function from a workload and its rows to the seconds that a call takes, and its answers."""

    def measure(workload, rows):
        predict = make(workload)
        # CatBoost is quickest on column-major rows.
        layouts = [rows, np.asfortranarray(rows)] if workload.library == "catboost" else [rows]
        return min(best_seconds(functools.partial(predict, X)) for X in layouts), predict(rows)

    return measure


def lleaves_times(workload, rows, sizes, threads=1):
    """For each size, the median and the 99th percentile of a call's seconds; and its answers."""
    if workload.library != "lightgbm" or workload.params.get("linear_tree"):
        raise UnableError("it takes only LightGBM models with constant leaves")
    _require_few_splits(workload, LLEAVES_MOST_SPLITS)
    python = LLEAVES / "bin" / "python"
    if not (LLEAVES / "ready").exists():
        if subprocess.run(f"{LLEAVES_PYTHON} -m venv {shlex.quote(str(LLEAVES))}", shell=True).returncode:
            raise UnableError(f"it needs {LLEAVES_PYTHON}")
        subprocess.run(
            [python, "-m", "pip", "install", "-q", "lleaves", "llvmlite<0.44"], check=True, stdout=sys.stderr
        )
        (LLEAVES / "ready").touch()
    np.save(exchange := LLEAVES / "rows.npy", rows.astype(np.float64))
    command = [python, "-m", "benchmarks.lleaves_peer", workload.source(), exchange, *map(str, [threads, *sizes])]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parent.parent)), np.load(exchange)


def lleaves(workload, rows):
    [(seconds, _)], answers = lleaves_times(workload, rows, [len(rows)])
    return seconds, answers


def agrees(found, expected):
    """Whether a peer computes the model at all. Most do not keep its bits, and a few rows may take another branch."""
    found, expected = (np.reshape(scores, (len(expected), -1)) for scores in (found, expected))
    width = min(found.shape[1], expected.shape[1])  # of two classes, some give only the second's probability
    return np.isclose(found[:, -width:], expected[:, -width:], rtol=1e-3, atol=1e-4).mean() > 0.95


IN_PROCESS = {
    "library": library,
    "lignum": lignum,
    "lignum compiled": functools.partial(lignum, compiles=True),
    "hessboost": hessboost,
    "daal4py": daal4py,
    "ONNX Runtime": onnx_runtime,
}
PEERS = {name: timed(make) for name, make in IN_PROCESS.items()} | {"lleaves": lleaves}
