"""Many Python threads that share one loss."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fusedloss as fl
from fusedloss._engine._runtime import single_threaded
from processes.child import run_python


def test_concurrent_callers_get_their_own_results_and_errors(set_threads):
    set_threads(4)
    loss = fl.Poisson()

    def results(seed):
        random = np.random.default_rng(seed)
        rows = [10, 3_000, 60_000][seed % 3]
        y_true = random.poisson(3, (rows, 3))
        y_pred = random.uniform(1, 5, (rows, 3)).astype(["f4", "f8"][seed % 2])
        found = [
            *loss.value_grad_hess(y_true, y_pred),
            *loss.value_and_grad(y_true, y_pred, sample_weight=y_pred[:, 0], axis=0),
        ]
        y_pred[seed % rows, 1] = -1
        with pytest.raises(ValueError, match=rf"y_pred\[{seed % rows}, 1\] is -1"):
            loss(y_true, y_pred)
        return found

    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(results, range(48)))
    for seed, found in enumerate(together):
        np.testing.assert_equal(found, results(seed))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: fl.LogCosh()(x, x),
        lambda x: fl.LogCosh()(x, x, axis=0),
        lambda x: fl.evaluate({"a": fl.LogCosh(), "b": fl.MAE()}, x, x),
    ],
)
def test_other_threads_run_during_a_large_call(call):
    ones = np.broadcast_to(1.0, 20_000_000)
    call(ones[:10])
    go, ran = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: go.wait() and ran.set())
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # From here the lock changes hands only when it is given up.
    try:
        go.set()
        ran_meanwhile = any((call(ones), ran.is_set())[1] for _ in range(50))
    finally:
        sys.setswitchinterval(interval)
        other.join()
    assert ran_meanwhile


def test_the_process_may_exit_while_a_daemon_thread_is_in_a_call():
    run_python("""
        import threading, time
        import fusedloss as fl

        def keep_calling(ones):
            while True:
                fl.LogCosh().value_and_grad(ones, ones)
                started.set()

        class SlowToGo:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)  # The call ends while the interpreter is shutting down.

        sys.modules["slow"] = SlowToGo()
        started = threading.Event()
        threading.Thread(target=keep_calling, args=[np.ones(1_000_000)], daemon=True).start()
        started.wait()
    """)


def test_a_worker_limits_only_itself(set_threads):
    set_threads(3)
    with single_threaded(), ThreadPoolExecutor(1) as pool:
        assert fl.get_num_threads() == 1
        assert pool.submit(fl.get_num_threads).result() == 3
    assert fl.get_num_threads() == 3
