import numpy as np
import pytest

from treecomp.backends import c_build, llvm_jit
from treecomp.backends.host import host_target
from treecomp.backends.native import ffi
from treecomp.kernel.builder import Builder
from treecomp.kernel.exp import exp
from treecomp.kernel.types import F32, F64, INDEX, Pointer


@pytest.mark.parametrize("backend", [llvm_jit, c_build])
@pytest.mark.parametrize(("type", "reach"), [(F32, 110), (F64, 760)])
def test_exp_is_within_one_ulp_from_underflow_to_overflow(backend, type, reach):
    k = Builder(host_target())
    vector = k.target.vector(type)

    @k.function(x=Pointer(type, writable=True), n=INDEX)
    def exp_in_place(x, n):
        for i in k.loop("i", n, step=vector.lanes):
            k.store(x + i, exp(k, (x + i).load(vector)))

    x = np.random.default_rng(0).uniform(-reach, reach, 2**18).astype(type.dtype)
    x[::2] /= reach
    x[:6] = np.nan, np.inf, -np.inf, 0, 1e30, -1e30
    with np.errstate(over="ignore"):
        expected = np.exp(x.astype(np.longdouble)).astype(type.dtype)
    code = backend.build(k.kernel(exp_in_place))
    code.function(exp_in_place)(ffi.from_buffer(x), len(x))
    np.testing.assert_array_equal(x[:6], expected[:6])
    np.testing.assert_array_max_ulp(x[6:], expected[6:], 1)
