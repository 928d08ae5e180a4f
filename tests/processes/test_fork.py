"""OpenMP hangs in a forked child if the parent has used it. Nothing may hang for our sake."""

import pytest

from processes.child import run_python
from processes.work import large_call

pytestmark = pytest.mark.linux


def test_fork_after_we_used_threads(expected):
    run_python(f"""
        import fusedloss as fl
        from processes.work import in_fork, large_call, thread_count

        def child():
            fl.set_num_threads(2)
            assert fl.get_num_threads() == 1
            assert large_call() == {expected!r}

        fl.set_num_threads(2)
        large_call()
        assert thread_count() == 2
        in_fork(child)
        in_fork(lambda: in_fork(child))
        assert fl.get_num_threads() == 2
        assert large_call() == {expected!r}
    """)


OTHER_LIBRARIES = {
    "lightgbm": "lightgbm.train({'n_jobs': 2, 'verbose': -1}, lightgbm.Dataset(x, x[:, 0]), 2)",
    "torch": "torch.set_num_threads(2); torch.ones(4_000_000).exp().sum()",
}


@pytest.mark.parametrize("library", OTHER_LIBRARIES)
def test_other_libraries_can_use_threads_in_a_child(library, expected):
    pytest.importorskip(library)
    run_python(f"""
        import multiprocessing, time
        from concurrent.futures import ThreadPoolExecutor
        import {library}
        import fusedloss as fl
        from processes.work import large_call, thread_count

        def work(x):
            {OTHER_LIBRARIES[library]}

        def call():
            before = thread_count()
            while thread_count() == before:  # On busy cores a call may do without a team.
                assert large_call() == {expected!r}

        def fork():
            with multiprocessing.get_context("fork").Pool(1) as pool:
                pool.apply(work, [np.random.default_rng(0).random((2000, 4))])

        fl.set_num_threads(2)
        with ThreadPoolExecutor(1) as other:
            here, there = lambda job: job(), lambda job: other.submit(job).result()
            for caller, forker in (here, here), (there, there), (here, there), (there, here):
                caller(call)
                forker(fork)
                caller(fork)
    """)


def test_a_fork_finds_no_thread_of_ours_and_changes_no_setting():
    # From Python 3.12, a fork beside any other thread is a warning.
    run_python("""
        import fusedloss as fl
        from threadpoolctl import threadpool_info, threadpool_limits
        from processes.work import in_fork, large_call, live_threads

        fl.set_num_threads(2)
        with threadpool_limits(3, "openmp"):
            before = threadpool_info()
            large_call()
            assert live_threads() > 1
            in_fork(lambda: None)
            assert live_threads() == 1
            assert threadpool_info() == before
    """)


def test_first_import_in_a_child_after_pytorch_used_threads(expected):
    pytest.importorskip("torch")
    run_python(f"""
        import torch
        from processes.work import in_fork, large_call, thread_count

        def child():
            assert "fusedloss" not in sys.modules
            import fusedloss as fl
            fl.set_num_threads(2)
            assert large_call() == {expected!r}

        torch.set_num_threads(2)
        before = thread_count()
        torch.ones(4_000_000).exp().sum()
        assert thread_count() > before
        in_fork(child)
    """)


def test_fork_while_other_threads_are_in_calls(expected):
    run_python(f"""
        import threading
        import fusedloss as fl
        from processes.work import in_fork, large_call

        def keep_calling():
            ones = np.ones(1_000_000)
            while not done.is_set():
                fl.LogCosh().value_and_grad(ones, ones)

        def child():
            assert large_call() == {expected!r}

        done = threading.Event()
        threading.Thread(target=keep_calling).start()
        try:
            for _ in range(8):
                in_fork(child)
        finally:
            done.set()
    """)


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_multiprocessing_pools(method):
    printed = run_python(f"""
        import multiprocessing
        import fusedloss as fl
        from processes.work import large_call

        fl.set_num_threads(2)
        large_call()
        with multiprocessing.get_context({method!r}).Pool(2) as pool:
            print(*pool.map(large_call, range(3)), sep="\\n")
            assert pool.apply(fl.Huber(2.0), ([0.0], [3.0])) == 4
            error = pool.apply_async(fl.Poisson(), ([1.0], [-1.0]))
            try:
                error.get()
            except ValueError as error:
                print(str(error).partition(",")[0])
    """)
    assert printed.splitlines() == [*map(large_call, range(3)), "y_pred[0] is -1.0"]


def test_data_loader_workers():
    pytest.importorskip("torch")
    printed = run_python("""
        import torch
        import fusedloss as fl
        from processes.work import large_call

        fl.set_num_threads(2)
        large_call()
        torch.ones(4_000_000).exp().sum()
        loader = torch.utils.data.DataLoader(
            range(3), None, collate_fn=large_call, num_workers=2, multiprocessing_context="fork"
        )
        print(*loader, sep="\\n")
    """)
    assert printed.splitlines() == list(map(large_call, range(3)))
