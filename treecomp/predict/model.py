"""`compile`, and the model that it gives."""

import importlib
from typing import Literal

from treecomp.backends.host import host_target
from treecomp.backends.native import NativeCode
from treecomp.errors import InputError, ModelError
from treecomp.importers import Source, load
from treecomp.ir import Array, Forest
from treecomp.predict.rows import as_table
from treecomp.predict.runner import Runner
from treecomp.predict.threads import usable_cpus
from treecomp.strategies.batch import Answer, lower
from treecomp.strategies.planner import StrategyName

Backend = Literal["llvm", "c"]
# Imported on first use, so that the LLVM path never loads jinja2.
_BUILDERS = {"llvm": "treecomp.backends.llvm_jit", "c": "treecomp.backends.c_build"}


class CompiledModel:
    """A forest as native code. Its methods release the GIL, and any number of threads may call them at once."""

    def __init__(self, forest: Forest, code: NativeCode, threads: int) -> None:
        self.forest = forest
        self._runner = Runner(forest, code, threads)

    @property
    def classes_(self) -> Array | None:
        """The labels that `predict` gives, or None if it gives numbers."""
        return self.forest.output.classes

    def predict(self, X: object) -> Array:
        """What the source's own `predict` gives: labels for a classifier, otherwise scores."""
        return self._runner.run(as_table(X, self.forest), Answer.SCORES if self.classes_ is None else Answer.CLASSES)

    def predict_proba(self, X: object) -> Array:
        """Probabilities as (rows, classes), with two columns if there are two classes; or as (rows, labels)."""
        if self.forest.output.decision is None:
            raise ModelError(f"this model ({self.forest.description}) gives no probabilities; use predict")
        answer = Answer.NO_AND_YES if self.forest.n_outputs == 1 else Answer.SCORES
        return self._runner.run(as_table(X, self.forest), answer)

    def predict_raw(self, X: object) -> Array:
        """The source library's margins, bit for bit: (rows,) for one output, otherwise (rows, outputs)."""
        return self._runner.run(as_table(X, self.forest), Answer.MARGINS)

    def __repr__(self) -> str:
        return f"<CompiledModel: {self.forest.description}; {self.forest.summary}>"


def compile(
    source: Source,
    *,
    backend: Backend = "llvm",
    strategy: StrategyName = "auto",
    threads: int | None = None,
    missing: float | None = None,
) -> CompiledModel:
    """Compile a model to native code for this CPU.

    `source` and `missing` are those of `load`. `threads` is the most that one call uses; by default, every CPU that
    the process may use. No choice of `backend`, `strategy` or `threads` changes a result.
    """
    if backend not in _BUILDERS:
        raise InputError(f"there is no backend {backend!r}; choose from {', '.join(_BUILDERS)}")
    if threads is not None and not (hasattr(threads, "__index__") and threads >= 1):
        raise InputError(f"threads must be a whole number from 1 up, or None for all CPUs, not {threads!r}")
    forest = load(source, missing=missing)
    code = importlib.import_module(_BUILDERS[backend]).build(lower(forest, strategy, host_target()))
    return CompiledModel(forest, code, threads or usable_cpus())
