"""`compile`, and the model that it gives."""

import functools
import importlib
from typing import Any

import numpy as np

from treecomp.backends.host import host_target
from treecomp.choices import Backend, CpuName, StrategyName
from treecomp.errors import InputError
from treecomp.importers import CategoryLabels, Source, load
from treecomp.ir import Array, Forest
from treecomp.ir.answers import Answer, first_row
from treecomp.ir.origin import Library
from treecomp.lowering.abi import answers_of
from treecomp.predict.estimator import FittedEstimator, optional
from treecomp.predict.kernels import Kernels
from treecomp.predict.keywords import Variant, offsets_of, request_for, unwrapped
from treecomp.predict.predictor import Predictor
from treecomp.rows import Batches

# Imported on first use, so that the LLVM path never loads jinja2.
_BUILDERS = {"llvm": "treecomp.backends.llvm_jit", "c": "treecomp.backends.c_build"}
_MARGINS = Answer.MARGINS  # looking a member up takes a tenth as long as a whole small call
_VARIANTS_KEPT = 8


class CompiledModel(FittedEstimator):
    """A forest as native code. Any number of threads may call it at once, and all but brief calls release the GIL.

    `X` is a NumPy array, a list of rows, a pandas, Polars or Arrow table, or a SciPy sparse matrix. A `row` is a
    sequence, or a dict or named tuple by column name. Every predict method takes `base_margin`, an offset for each
    row's margins, and the keywords of the source library's own.
    """

    def __init__(
        self, forest: Forest, backend: Backend, strategy: StrategyName, threads: int | None, cpu: CpuName | None = None
    ) -> None:
        self.forest = forest
        self._settings = backend, strategy, threads
        build = importlib.import_module(_BUILDERS[backend]).build
        kernels = Kernels(forest, build, strategy, threads, host_target(cpu))
        self._answers = answers = answers_of(forest)
        self._predictor = Predictor(forest, answers, kernels)
        compile_alike = functools.partial(CompiledModel, backend=backend, strategy=strategy, threads=threads, cpu=cpu)
        self._variants = functools.lru_cache(_VARIANTS_KEPT)(lambda variant: compile_alike(variant.of(forest)))

        # A small call takes well under a microsecond, so whatever it would ask of the forest is worked out here.
        output = forest.output
        self._answer_rows = self._predictor.answer
        self._answer_one = self._predictor.answer_one
        self._methods = output.offered_methods
        self._prediction = answers.prediction
        self._probability = answers.probability
        self._takes_matrices = forest.ensembles[0].origin.library is Library.XGBOOST
        is_one_array = output.gives_probabilities and not output.class_counts and not answers.has_numpy_softmax
        self._has_plain_probabilities = is_one_array and answers.widths[self._probability] > 1

    @property
    def classes_(self) -> Array | list[Array] | None:
        """The labels that `predict` gives, as a list for each target if there are several; None if it gives numbers."""
        return self._answers.classes

    def predict(self, X: object = None, *arguments: Any, **keywords: Any) -> Array:
        """What the source's own `predict` gives: labels for a classifier, otherwise scores."""
        if keywords or arguments or (self._takes_matrices and type(X).__name__ == "DMatrix"):
            return np.asarray(self._call("predict", X, arguments, keywords))
        return self._answer_rows(X, self._prediction)

    def predict_one(self, row: object, **keywords: Any) -> Any:
        """`predict` for one row, in plain Python values: a single one, or a list if there are several outputs."""
        if keywords:
            return self._call("predict", row, (), keywords, is_one_row=True).tolist()[0]
        return self._answer_one(row, self._prediction).tolist()[0]

    def predict_raw(self, X: object, **keywords: Any) -> Array:
        """The source library's margins, bit for bit: (rows,) for one output, otherwise (rows, outputs).

        A model of several ensembles gives the margins of each in turn.
        """
        return np.asarray(self._call("predict_raw", X, (), keywords)) if keywords else self._answer_rows(X, _MARGINS)

    @optional
    def predict_proba(self, X: object = None, *arguments: Any, **keywords: Any) -> Any:
        """Probabilities as (rows, classes), with two columns if there are two classes, or as (rows, labels).

        For several targets that are not all yes or no, it is a list with an array for each.
        """
        if self._has_plain_probabilities and not (keywords or arguments):
            return self._answer_rows(X, self._probability)
        return self._call("predict_proba", X, arguments, keywords)

    def predict_proba_one(self, row: object, **keywords: Any) -> Any:
        """`predict_proba` for one row."""
        if self._has_plain_probabilities and not keywords:
            return self._answer_one(row, self._probability)[0]
        return first_row(self._call("predict_proba", row, (), keywords, is_one_row=True))

    @optional
    def predict_log_proba(self, X: object = None, *arguments: Any, **keywords: Any) -> Any:
        return self._call("predict_log_proba", X, arguments, keywords)

    @optional
    def decision_function(self, X: object, **keywords: Any) -> Any:
        """As the source's: mostly the margins, and for an outlier detector its scores less their boundary."""
        return self._call("decision_function", X, (), keywords)

    @optional
    def score_samples(self, X: object) -> Array:
        """An outlier detector's scores: the lower, the more unusual the row."""
        return self._answer_rows(X, Answer.SCORES)

    def apply(self, X: object, *arguments: Any, **keywords: Any) -> Any:
        """The leaf that each row reaches in each tree, as the source numbers them. The first call builds a kernel."""
        return self._call("apply", X, arguments, keywords)

    def explain(self, X: object) -> Array:
        """SHAP values of the margin, and then the bias: (rows, columns + 1), or (rows, outputs, columns + 1).

        They are exact and path-dependent, and each row's add up to its margin, or for an isolation forest to its mean
        depth. The first call builds their kernel.
        """
        return self._about_trees("explain", self._predictor.batches(X, is_one_row=False))

    def __reduce__(self) -> tuple[Any, ...]:
        """Machine code is never stored: the model is compiled again, for the CPU that loads it."""
        return CompiledModel, (self.forest, *self._settings)

    def __repr__(self) -> str:
        return f"<CompiledModel: {self.forest.description}; {self.forest.summary}>"

    def _call(
        self, method: str, X: object, arguments: tuple[Any, ...], keywords: dict[str, Any], is_one_row: bool = False
    ) -> Any:
        if X is None:
            X = keywords.pop("data", None)  # which is what the boosters call it
        request = request_for(self.forest, method, arguments, keywords)
        X = unwrapped(X, request, self.forest)
        model = self if request.variant == Variant() else self._variants(request.variant)
        predictor = model._predictor
        if request.method in ("apply", "explain"):
            if request.method == "explain" and request.base_margin is not None:
                raise InputError("SHAP values take no base margin; add it to their last column, the bias")
            return request.reshaped(model._about_trees(request.method, predictor.batches(X, is_one_row)))

        def answer(wanted: Answer) -> Array:
            if request.base_margin is None:
                return predictor.answer_one(X, wanted) if is_one_row else predictor.answer(X, wanted)
            n_rows, batches = predictor.batches(X, is_one_row)
            offsets = offsets_of(request.base_margin, n_rows, model.forest)
            return predictor.answer_with_offsets((n_rows, batches), wanted, offsets)

        return request.reshaped(model._answers.respond(request.method, answer))

    def _about_trees(self, method: str, rows: Batches) -> Array:
        if method == "explain":
            values = self._predictor.explain(rows)
            return values if self.forest.n_outputs > 1 else values[:, 0]
        leaves = self._predictor.leaves(rows)
        shape = None if self.forest.combination else self.forest.ensembles[0].origin.leaf_shape
        return leaves if shape is None or np.prod(shape) != leaves.shape[1] else leaves.reshape(len(leaves), *shape)


def check_threads(threads: int | None) -> None:
    if threads is not None and not (hasattr(threads, "__index__") and threads >= 1):
        raise InputError(f"threads must be a whole number from 1 up, or None for all CPUs, not {threads!r}")


def compile(
    source: Source,
    *,
    backend: Backend = "llvm",
    strategy: StrategyName = "auto",
    threads: int | None = None,
    cpu: CpuName | None = None,
    missing: float | None = None,
    categories: CategoryLabels | None = None,
) -> CompiledModel:
    """Compile a model to native code for this CPU.

    `source`, `missing` and `categories` are those of `load`. `threads` is the most that one call uses; by default,
    every CPU that the process may use. `cpu` asks for the code that a CPU with fewer instructions would get, such as
    "avx2". No choice of `backend`, `strategy`, `threads` or `cpu` changes a result.
    """
    if backend not in _BUILDERS:
        raise InputError(f"there is no backend {backend!r}; choose from {', '.join(_BUILDERS)}")
    check_threads(threads)
    forest = load(source, missing=missing, categories=categories)
    return CompiledModel(forest, backend, strategy, threads, cpu)
