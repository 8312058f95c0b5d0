"""`treecomp inspect`: what a model is, and how it would be run here."""

from enum import Enum

import numpy as np

from treecomp.backends.host import host_target
from treecomp.cli.reports import Report, ranked
from treecomp.ir import Categories, Coding, Ensemble, Forest
from treecomp.ir.answers import Answer
from treecomp.ir.importances import importances
from treecomp.lowering.abi import answer_width
from treecomp.lowering.core import core_of
from treecomp.lowering.strategies.planner import choose
from treecomp.passes import simplify
from treecomp.passes.absorbing import absorbed


def describe(source: Forest) -> Report:
    forest = absorbed(source)
    columns = forest.columns
    all_trees = [ensemble.trees for ensemble in forest.ensembles]
    measure, shares = importances(forest)
    library, _, objective = forest.description.partition(", ")
    names = columns.names or [f"x[{j}]" for j in range(columns.count)]
    labels = {names[j]: _labels(categories) for j, categories in sorted(columns.categories.items())}
    return {
        "source": library,
        "objective": objective,
        "transform": "a combination of the margins" if forest.combination else _in_words(forest.output.transform),
        "outputs": answer_width(forest, Answer.SCORES),
        "classes": None if forest.output.classes is None else forest.output.classes.tolist(),
        "size": {
            **({"ensembles": len(all_trees)} if forest.combination else {}),
            "trees": sum(map(len, all_trees)),
            "splits": sum(len(trees.splits) for trees in all_trees),
            "leaves": sum(len(trees.leaves) for trees in all_trees),
            "depth": max(int(np.max(trees.height, initial=0)) for trees in all_trees),
        },
        **_early_stop(forest),
        "strategy": "; ".join(dict.fromkeys(map(_strategy, forest.ensembles))),
        "features": list(names),
        "categories": labels or None,
        "importance_measure": measure,
        "importances": ranked(names, shares),
    }


def _in_words(member: Enum) -> str:
    return member.name.lower().replace("_", " ")


def _labels(categories: Categories) -> object:
    return list(categories.labels) if categories.coding is Coding.LABELS else _in_words(categories.coding)


def _early_stop(forest: Forest) -> Report:
    if not isinstance(forest, Ensemble) or forest.early_stop is None:
        return {}
    n_used = len(forest.trees)
    n_saved = forest.early_stop.saved_trees
    if n_used < n_saved:
        used = f"the first {n_used:,} of {n_saved:,}, up to best_iteration, as the scikit-learn wrapper uses"
    else:
        used = f"all {n_saved:,}, with any after best_iteration, as Booster.predict uses"
    return {"best_iteration": forest.early_stop.best_iteration, "trees_used": used}


def _strategy(ensemble: Ensemble) -> str:
    core = core_of(simplify(ensemble), staged=bool(ensemble.keyed))
    target = host_target()
    return f"{choose(core, 'auto', target).describe()} ({target.name})"
