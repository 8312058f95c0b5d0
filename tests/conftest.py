import functools

import pytest

import treecomp


@pytest.fixture(params=["llvm", "c"])
def backend(request):
    return request.param


@pytest.fixture(params=["branches", "walk", "lanes", "bitsliced", "auto"])
def strategy(request):
    return request.param


@pytest.fixture(
    params=["llvm-auto", *(f"{b}-{s}" for b in ("llvm", "c") for s in ("branches", "walk", "lanes", "bitsliced"))]
)
def build(request):
    """`treecomp.compile`, once for each back-end and strategy. `auto` only joins two of those in one kernel."""
    backend, strategy = request.param.split("-")
    return functools.partial(treecomp.compile, backend=backend, strategy=strategy)
