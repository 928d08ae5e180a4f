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
from fusedloss._engine._runtime import guarded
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


@pytest.mark.parametrize(
    "call",
    [
        "filled(2, 6_000_000)",
        # The result fits, and the tables that the groups are summed in do not.
        "_core.by_group(plan, [(ones, ones, None)], 'raise', codes, 0, 300_000, None, False)",
        "_core.factorise(np.arange(1_000_000))",
        "fl.evaluate({'mse': fl.MSE()}, ones, ones, groups=codes)",
        "fl.MSE()([ones, ones], [ones, ones])",
        "fl.quantiles.uncross(np.broadcast_to(1.0, (2_000_000, 3)))",
        "guarded(np.zeros)(6_000_000)",
        "guarded(lambda: np.ones(9).resize(6_000_000, refcheck=False))()",
    ],
)
@pytest.mark.linux
def test_idle_buffers_give_way_when_memory_is_short(call):
    run_python(f"""
        import fusedloss as fl
        from fusedloss import _core
        from fusedloss._engine._runtime import guarded
        from processes.test_buffers import filled
        from processes.work import leave_room_for

        fl.set_num_threads(1)
        plan, ones = fl.MSE()._plan.handle, np.ones(2_000_000)
        codes = np.arange(len(ones)) * 7919 % 300_000  # Sorted ones would need no large table.
        filled(1, 25_000_000)
        leave_room_for(2**24)
        {call}
        assert _core.drop_idle_buffers() < 200_000_000
    """)


def test_numpy_has_its_own_allocator_again_after_a_call():
    from numpy._core.multiarray import get_handler_name

    before = get_handler_name()
    assert guarded(lambda: (guarded(int)(), get_handler_name()))() == (0, "fusedloss")
    with pytest.raises(MemoryError):
        guarded(np.ones)(2**50)
    assert get_handler_name() == before


@pytest.mark.linux
def test_idle_buffers_go_back_unasked_and_leave_no_thread():
    run_python("""
        import time
        import fusedloss as fl
        from processes.test_buffers import filled
        from processes.work import address_space, leave_room_for, live_threads

        fl.set_num_threads(1)
        before, threads = address_space(), live_threads()
        leave_room_for(120_000_000)
        for _ in range(2):
            filled(1, 12_000_000), filled(1, 1_000_000)
            while live_threads() > threads:
                time.sleep(0.02)
            assert address_space() < before + 4_000_000
            np.empty(12_000_000)
    """)


@pytest.mark.linux
def test_nothing_stays_idle_if_there_is_no_room_to_watch_it():
    run_python("""
        from fusedloss import _core
        from processes.test_buffers import filled
        from processes.work import leave_room_for

        held = filled(1)
        leave_room_for(2**18)
        del held
        assert _core.drop_idle_buffers() == 0
    """)


@pytest.mark.parametrize(("size", "calls"), [(200, 3000), (SIZE, 30)])
def test_threads_never_share_a_buffer(size, calls):
    def churn(value):
        for _ in range(calls):
            held = filled(value, size)
            filled(-1, size)
            assert (held == value).all()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(churn, range(6)))


@pytest.mark.linux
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
@pytest.mark.linux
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
