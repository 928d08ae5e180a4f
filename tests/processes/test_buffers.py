"""Large results come from a pool. No one may ever see that, except in the time a call takes."""

import gc
import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import fusedloss as fl
from fusedloss import _core
from processes.child import run_python

SIZE = 100_000


@pytest.fixture(autouse=True)
def empty_pool():
    gc.collect()
    _core.drop_idle_buffers()


def filled(value, size=SIZE):
    """A gradient whose every element is `value`."""
    y_true, y_pred = np.broadcast_to(0.0, size), np.broadcast_to(float(value), size)
    return fl.HalfSquaredError().value_and_grad(y_true, y_pred, reduction="sum")[1]


def test_a_released_buffer_is_used_again():
    first = filled(1).ctypes.data
    second = filled(2)
    assert second.ctypes.data == first
    assert _core.drop_idle_buffers() == 0
    assert (second == 2).all()


@pytest.mark.parametrize(
    "hold",
    [
        lambda array: array,
        lambda array: array[5:][::2],
        lambda array: array.reshape(10, -1).T,
        memoryview,
        np.from_dlpack,
        lambda array: pytest.importorskip("torch").from_numpy(array)[1:],
        lambda array: pytest.importorskip("pyarrow").array(array),
    ],
    ids=["itself", "slice", "transpose", "memoryview", "dlpack", "tensor", "arrow"],
)
def test_a_buffer_in_use_is_left_alone(hold):
    held = hold(filled(1))
    gc.collect()
    for value in range(2, 8):
        filled(value)
    _core.drop_idle_buffers()
    assert (np.asarray(held) == 1).all()
    del held
    assert _core.drop_idle_buffers() >= 8 * SIZE


def test_a_result_is_an_ordinary_array():
    grad = filled(1)
    assert type(grad) is np.ndarray
    assert grad.flags.carray
    grad += 1
    assert (pickle.loads(pickle.dumps(grad)) == 2).all()
    grad.flags.writeable = False
    grad.flags.writeable = True


@pytest.mark.parametrize("size", [SIZE, 5_000_000])
def test_old_contents_never_show(size):
    filled(7, size)
    ones = np.ones(size)
    grad = fl.MSE().value_and_grad(ones, -ones, sample_weight=np.zeros(size), reduction="sum")[1]
    assert not grad.any()


def test_the_pool_keeps_four_buffers_at_most():
    results = [filled(1) for _ in range(20)]
    results.clear()
    assert 4 * 8 * SIZE <= _core.drop_idle_buffers() < 5 * 8 * SIZE


def test_a_small_result_does_not_pin_a_large_buffer():
    filled(1, 10 * SIZE)
    small = filled(2)
    assert _core.drop_idle_buffers() >= 10 * small.nbytes


def test_a_failed_call_returns_its_buffer():
    with pytest.raises(ValueError, match="NaN"):
        filled(np.nan)
    assert _core.drop_idle_buffers() >= 8 * SIZE


def test_idle_buffers_give_way_when_memory_is_short():
    run_python("""
        import resource
        from processes.test_buffers import filled

        filled(1, 12_000_000)
        in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**24,) * 2)
        assert filled(2, 6_000_000)[-1] == 2
    """)


def test_threads_never_share_a_buffer():
    def churn(value):
        for _ in range(30):
            held = filled(value)
            filled(-1)
            assert (held == value).all()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(churn, range(6)))


def test_a_forked_child_has_its_own_buffers():
    run_python("""
        from processes.test_buffers import filled
        from processes.work import in_fork

        def child():
            assert (held.pop() == 1).all()
            first, second = filled(3, size), filled(4, size)
            assert (first == 3).all() and (second == 4).all()

        for size in 100_000, 5_000_000:
            held = [filled(1, size)]
            filled(2, size)
            in_fork(child)
            assert (held[0] == 1).all()
    """)


@pytest.mark.parametrize("calls", [1, 10])
def test_the_system_may_take_an_idle_buffer_back(calls):
    def lazily_free_bytes():
        fields = Path("/proc/self/smaps_rollup").read_text().split()
        return int(fields[fields.index("LazyFree:") + 1]) * 1024

    size = 5_000_000
    before = lazily_free_bytes()
    for _ in range(calls):
        filled(1, size)
    deadline = time.monotonic() + 20  # After a loop, the offer comes a moment later.
    while lazily_free_bytes() - before < size * 6 and time.monotonic() < deadline:
        time.sleep(0.02)
    assert lazily_free_bytes() - before >= size * 6
    assert (filled(2, size) == 2).all()
