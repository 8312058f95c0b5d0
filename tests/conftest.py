import functools

import pytest

import treecomp


@pytest.fixture(params=["llvm", "c"])
def backend(request):
    return request.param


@pytest.fixture(params=["branches", "walk", "bitsliced", "auto"])
def strategy(request):
    return request.param


@pytest.fixture
def build(backend, strategy):
    """`treecomp.compile`, once for each back-end and strategy."""
    return functools.partial(treecomp.compile, backend=backend, strategy=strategy)
