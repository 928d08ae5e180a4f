"""We leave the process as we found it."""

import numpy as np
import pytest

import fusedloss as fl
from processes.child import run_python


def test_nothing_is_imported_but_numpy_and_the_standard_library():
    printed = run_python("""
        before = set(sys.modules)
        import fusedloss as fl

        fl.MSE()([1, 2], np.ma.array([1, 2]))
        fl.evaluate({"mae": fl.MAE()}, range(2), np.ones(2), groups=["a", "b"])
        packages = {name.partition(".")[0] for name in set(sys.modules) - before}
        packages = {name for name in packages if not name.startswith("_sysconfigdata")}
        print(*sorted(packages - sys.stdlib_module_names - {"numpy"}))
    """)
    assert printed == ("fusedloss" if fl.info()["openmp"] else "fusedloss threadpoolctl")


@pytest.mark.parametrize(
    ("library", "data"),
    [("polars", "polars.Series([1.0, None])"), ("torch", "torch.ones(2).bfloat16()")],
)
def test_reading_one_library_imports_no_other(library, data):
    pytest.importorskip(library)
    run_python(f"""
        import {library}
        import fusedloss as fl

        data = {data}
        before = set(sys.modules)
        assert fl.MSE()(data, [3, 3], nan_policy="omit") == 4
        assert not {{"pandas", "pyarrow", "ml_dtypes", "jax"}} & (set(sys.modules) - before)
    """)


def test_the_adapter_says_how_to_install_pytorch():
    with pytest.raises(AssertionError, match=r'ImportError: .*pip install "\.\[torch\]"'):
        run_python("sys.modules['torch'] = None; import fusedloss.torch")


@pytest.mark.linux
def test_no_global_state_changes():
    run_python("""
        import ctypes, ctypes.util, signal, warnings
        from processes.work import large_call

        openmp = ctypes.CDLL(ctypes.util.find_library("gomp"))
        libm = ctypes.CDLL(ctypes.util.find_library("m"))

        def state():
            tiny = np.float32(1e-40)
            return {
                "OpenMP": [
                    getattr(openmp, f"omp_get_{setting}")()
                    for setting in ("max_threads", "dynamic", "max_active_levels", "thread_limit")
                ],
                "rounding": libm.fegetround(),
                "subnormals": (tiny * np.float32(2)).tobytes(),
                "NumPy": (np.geterr(), np.get_printoptions(), np.random.get_state()[1].tobytes()),
                "environment": dict(os.environ),
                "affinity": os.sched_getaffinity(0),
                "signals": [signal.getsignal(each) for each in signal.valid_signals()],
                "warnings": list(warnings.filters),
            }

        before = state()
        import fusedloss as fl
        fl.set_num_threads(3)
        large_call()
        assert state() == before
    """)


def test_numpy_error_settings_are_not_tripped():
    y_true, y_pred = np.float32([0, 0, np.nan]), np.float32([1e30, 1e-30, 1])
    with np.errstate(all="raise"):
        assert fl.MSE()(y_true, y_pred, nan_policy="omit") == pytest.approx(5e59)
        assert np.add(y_pred, y_pred)[2] == 2


@pytest.mark.linux
def test_running_out_of_memory_is_a_memory_error():
    run_python("""
        import pytest
        import fusedloss as fl
        from processes.work import large_call, leave_room_for

        expected = large_call()
        leave_room_for(2**28)
        for shape in (2**30, 2), (2**58, 2):
            ones = np.broadcast_to(1.0, shape)
            for call in [
                lambda: fl.MSE().value_and_grad(ones, ones),
                lambda: fl.MSE()(ones, ones, reduction="none"),
                lambda: fl.MSE()(ones, ones, axis=1),
                lambda: fl.evaluate({"r2": fl.R2()}, ones, ones, axis=1),
                lambda: fl.evaluate({"r2": fl.R2()}, ones.T, ones.T),
            ]:
                with pytest.raises(MemoryError):
                    call()
        assert large_call() == expected
    """)


@pytest.mark.linux
def test_no_room_for_a_thread_does_not_end_the_process():
    run_python("""
        import contextlib
        import fusedloss as fl
        from processes.work import leave_room_for

        ones = np.ones(4_000_000)
        fl.set_num_threads(2)
        leave_room_for(2**20)  # Less than a thread's stack.
        with contextlib.suppress(MemoryError):
            assert fl.LogCosh()(ones, ones) == 0
    """)
