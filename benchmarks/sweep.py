"""Times models of many shapes, at each size of call, beside whichever peer is fastest there."""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import sparse

import treecomp
from benchmarks import peers
from benchmarks.library_call import seconds_from_c
from benchmarks.timing import batches_of, call_seconds, ours
from benchmarks.workloads import Workload
from treecomp.threads import usable_cpus

SIZES = (1, 3, 10, 30, 100, 500, 10_000, 1_000_000)
_MOST_VALUES = 2**26  # in one call
_MOST_SECONDS = 2  # a peer that would take longer for one call is scaled from the size before
_MOST_LLEAVES_ROWS = 10_000
_MOST_BRANCHES = 20_000  # more take too long to compile
_FORMS = {
    "float32": lambda rows: rows,
    "float64": lambda rows: rows.astype(np.float64),
    "column-major": np.asfortranarray,
    "pandas": pd.DataFrame,
    "sparse": lambda rows: sparse.csr_matrix(np.where(rows > 1, rows, 0)),
}


@dataclass(frozen=True)
class Case:
    title: str
    workload: Workload
    form: str = "float32"
    threads: int = 1
    through: str = "llvm"  # a back-end, or "library"


@dataclass
class Result:
    """Seconds a call, by size."""

    case: Case
    peer: dict = field(default_factory=dict)  # the fastest one's
    peer_name: dict = field(default_factory=dict)
    ours: dict = field(default_factory=dict)
    strategies: dict = field(default_factory=dict)  # each one's, by name


def _model(name, rounds, data="waves", train_rows=20_000, categories=(), **params):
    return Workload(f"{name}-sweep", data, rounds, params, train_rows, list(categories), first_held_out=train_rows)


_PLAIN = _model("xgb-plain", 200, max_depth=5)
_DEEP = _model("forest", 50, kind="RandomForestRegressor", max_features=0.3)
_CLASSES = {"objective": "multi:softprob", "num_class": 100, "max_depth": 4}
CASES = [
    Case("XGBoost: 200 trees, depth 5, 40 columns", _PLAIN),
    Case("10 trees", _model("xgb-10", 10, max_depth=5)),
    Case("1,500 trees", _model("xgb-1500", 1500, max_depth=5)),
    Case("10,000 trees", _model("xgb-10000", 10_000, max_depth=5, eta=0.01)),
    Case("stumps", _model("xgb-1", 200, max_depth=1)),
    Case("depth 10", _model("xgb-d10", 200, max_depth=10)),
    Case("unlimited depth, 40 trees", _model("xgb-d0", 40, max_depth=0)),
    Case("5 columns", _model("xgb-5", 200, "waves-5", max_depth=5)),
    Case("300 columns", _model("xgb-300", 200, "waves-300", max_depth=5)),
    Case("5,000 columns", _model("xgb-5000", 200, "waves-5000", 4000, max_depth=5, colsample_bytree=0.2)),
    Case("100 classes, 2,000 trees", _model("xgb-100", 20, "waves-100-classes", **_CLASSES)),
    Case("gaps", _model("xgb-gaps", 200, "waves-gaps", max_depth=5)),
    Case("float64 rows", _PLAIN, "float64"),
    Case("column-major rows", _PLAIN, "column-major"),
    Case("pandas frames", _PLAIN, "pandas"),
    Case("sparse rows", _PLAIN, "sparse"),
    Case("all threads", _PLAIN, threads=usable_cpus()),
    Case("C back-end", _PLAIN, through="c"),
    Case("exported library, from C", _PLAIN, through="library"),
    Case("LightGBM: 100 trees, 50 leaves", _model("lgb-50", 100, num_leaves=50)),
    Case("10 trees, 15 leaves", _model("lgb-15", 10, num_leaves=15)),
    Case("600 leaves", _model("lgb-600", 100, num_leaves=600, min_data_in_leaf=5)),
    Case("10 classes, 300 trees", _model("lgb-10", 30, "waves-10-classes", objective="multiclass", num_class=10)),
    Case("categories", _model("lgb-codes", 100, "waves-codes", categories=range(6))),
    Case("linear leaves", _model("lgb-linear", 100, linear_tree=True)),
    Case("CatBoost: 500 trees, depth 4", _model("cat-4", 500, loss_function="RMSE", depth=4)),
    Case("depth 8", _model("cat-8", 500, loss_function="RMSE", depth=8)),
    Case("scikit-learn: 50 trees, unlimited depth", _DEEP),
    Case("all threads ", _DEEP, threads=usable_cpus()),
    Case("100 classes", _model("forest-100", 30, "waves-100-classes", 5000, kind="RandomForestClassifier")),
    Case("one tree", _model("tree", 1, kind="RandomForestRegressor", bootstrap=False)),
    Case("histogram boosting", _model("hist", 100, "waves-2-classes", kind="HistGradientBoostingClassifier")),
]


def _peers(workload, form, threads, sample, expected):
    """Those that take this form and give the right answers. ONNX Runtime's rows are made float32 within its call."""
    found = {}
    for name, make in peers.IN_PROCESS.items():
        if name == "library" or form != "sparse":
            with suppress(peers.UnableError):
                predict = make(workload, threads)
                if name == "ONNX Runtime" and form != "float32":
                    predict = _after_converting(predict)
                if peers.agrees(predict(sample), expected):
                    found[name] = predict
    assert "library" in found
    return found


def _after_converting(predict):
    return lambda X: predict(np.asarray(X.values if type(X) is pd.DataFrame else X, np.float32))


def _lleaves(workload, rows, sizes, threads):
    try:
        return dict(zip(sizes, peers.lleaves_times(workload, rows, sizes, threads)[0], strict=True))
    except peers.UnableError:
        return {}


def _batches(rows, size, form):
    if size > len(rows):
        return [_FORMS[form](np.resize(rows, (size, rows.shape[1])))]
    return list(map(_FORMS[form], batches_of(rows, size, 2000 if form == "float32" else 300)))


def _compile_each_strategy(forest, case):
    names = ["auto", "bitsliced", "bytesliced", "lanes", "walk"]
    if len(forest.trees.splits) <= _MOST_BRANCHES:
        names.append("branches")
    backend = "c" if case.through == "c" else "llvm"
    return {
        name: ours(treecomp.compile(forest, strategy=name, backend=backend, threads=case.threads)) for name in names
    }


def _peer_calls(workload, others, batches):
    """Each peer's function, with the batches to call it on."""
    calls = {name: (predict, batches) for name, predict in others.items()}
    if workload.library == "catboost":  # it is quickest on column-major rows
        calls["library, column-major"] = others["library"], list(map(np.asfortranarray, batches))
    return calls


def measure(case):
    workload = case.workload
    rows = workload.rows()
    forest = treecomp.load(workload.source())
    sizes = [size for size in SIZES if size * rows.shape[1] <= _MOST_VALUES]
    strategies = _compile_each_strategy(forest, case)
    sample = _FORMS[case.form](rows[:500])
    others = _peers(workload, case.form, case.threads, sample, strategies["auto"](sample))
    lleaves_sizes = [size for size in sizes if size <= _MOST_LLEAVES_ROWS]
    lleaves = _lleaves(workload, rows[:_MOST_LLEAVES_ROWS], lleaves_sizes, case.threads)

    result = Result(case)
    for size, size_before in zip(sizes, [None, *sizes], strict=False):
        batches = _batches(rows, size, case.form)
        peer_calls = _peer_calls(workload, others, batches)
        peer_seconds = {"lleaves": lleaves[size][0]} if size in lleaves else {}
        tried = strategies
        rounds = 5
        if size > len(rows):  # such a call is slow, and only what was quickest before has a chance
            rounds = 2
            quickest = result.peer_name[size_before]
            scaled = result.peer[size_before] * size / size_before
            is_worth_timing = quickest in peer_calls and scaled < _MOST_SECONDS
            peer_calls = {quickest: peer_calls[quickest]} if is_worth_timing else {}
            peer_seconds = {} if is_worth_timing else {quickest: scaled}
            before = result.strategies[size_before]
            tried = {name: strategies[name] for name in before if before[name] < 2 * before["auto"]}

        found = call_seconds(peer_calls | {"auto": (strategies["auto"], batches)}, rounds)
        peer_seconds |= {name: found[name][0] for name in peer_calls}
        result.peer_name[size] = min(peer_seconds, key=peer_seconds.get)
        result.peer[size] = peer_seconds[result.peer_name[size]]
        result.ours[size] = found["auto"][0]
        # Apart from the peers, whose idle threads go on spinning while the next function runs.
        found = call_seconds({name: (predict, batches) for name, predict in tried.items()}, 2 * rounds, 0.01)
        result.strategies[size] = {name: found[name][0] for name in tried}

    if case.through == "library":
        times = seconds_from_c(forest, np.resize(rows, (sizes[-1], rows.shape[1])), sizes)
        result.ours = dict(zip(sizes, times, strict=True))
    return result


def lead(result, size):
    return result.peer[size] / result.ours[size]


def leads(result):
    return {"model": result.case.title} | {
        f"{size:,}": f"{lead(result, size):.1f}" if size in result.peer else "-" for size in SIZES
    }


def regrets(result):
    """None unless `auto` is over 15% slower somewhere."""
    ratios = {size: times["auto"] / min(times.values()) for size, times in result.strategies.items()}
    cells = {f"{size:,}": f"{ratios[size]:.2f}" if size in ratios else "-" for size in SIZES}
    return {"model": result.case.title} | cells if max(ratios.values()) > 1.15 else None


def one_row(workload):
    rows = workload.rows()[:2000]
    model = treecomp.compile(workload.source(), threads=1)
    others = _peers(workload, "float32", 1, rows[:500], ours(model)(rows[:500]))
    batches = batches_of(rows, 1)
    calls = {name: (predict, batches) for name, predict in others.items()}
    calls["array"] = ours(model), batches
    calls["list"] = model.predict_one if model.classes_ is None else model.predict_proba_one, rows.tolist()
    times = call_seconds(calls, seconds_a_round=0.1)
    if lleaves := _lleaves(workload, rows, [1], 1):
        times["lleaves"] = tuple(lleaves[1])
    fastest = min(times.keys() - {"array", "list"}, key=times.get)

    def microseconds(name):
        median, slow = times[name]
        return f"{median * 1e6:.1f} ({slow * 1e6:.1f})"

    return {
        "workload": workload.name,
        "fastest peer": f"{microseconds(fastest)} {fastest}",
        "treecomp": microseconds("array"),
        "`predict_one`, a list": microseconds("list"),
        "lead": f"{times[fastest][0] / times['array'][0]:.1f}x",
    }
