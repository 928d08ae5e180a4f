"""Vectors are wider than an array's last elements. None may reach into the next page."""

import pytest

from processes.child import run_python

AGAINST_GUARD_PAGES = """
import ctypes, itertools, mmap
import numpy as np
import fusedloss as fl
from fusedloss import _core

def guarded(shape, dtype, step=1):
    count = int(np.prod(shape)) * step - step + 1
    size = count * np.dtype(dtype).itemsize
    room = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, room + mmap.PAGESIZE), np.uint8)
    guard = ctypes.c_void_p(memory.ctypes.data + room)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    array = memory[room - size : room].view(dtype)[::step].reshape(shape)
    array[...] = 1
    return array

shapes = [(8, 3), (64, 3), (16, 9), (37, 5), (3, 300), (1024, 2)]
for isa, shape, dtype, step in itertools.product(fl.info()["isas"], shapes, "efd", (1, 2, 3)):
    _core.use_isa(isa)
    y, p, w = (guarded(shape, dtype, step) for _ in range(3))
    rows = guarded(shape[:1], dtype, step)
    out = guarded(shape, "d" if dtype == "d" else "f", step)
    heads = fl.Pinball(np.linspace(0.1, 0.9, shape[1]), crossing_penalty=1)
    for axis, weights in itertools.product((None, 0, 1), (None, w, rows)):
        keywords = {"axis": axis, "sample_weight": weights}
        assert not np.any(fl.MSE().value_and_grad(y, p, out=out, **keywords)[0])
        assert not np.any(fl.MaxError()(y, p, **keywords))
    assert heads.value_and_grad(rows, p, out=out)[0] == 0
"""


@pytest.mark.linux
def test_arrays_that_end_at_an_unmapped_page():
    run_python(AGAINST_GUARD_PAGES)
