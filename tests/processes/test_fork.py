"""OpenMP hangs in a forked child if the parent has used it. We must not."""

import pytest

from processes.child import run_python
from processes.work import large_call

pytestmark = pytest.mark.usefixtures("openmp")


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
