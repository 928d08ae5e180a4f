"""What the child processes do. Importing this doesn't import fusedloss."""

import os
import traceback

import numpy as np


def large_call(seed=0):
    """The bits of a call that is long enough to ask for threads."""
    import fusedloss as fl

    y_true, y_pred = np.random.default_rng(seed).normal(size=(2, 1_000_003))
    value, grad = fl.LogCosh().value_and_grad(y_true, y_pred)
    return f"{value.hex()} {np.bitwise_xor.reduce(grad.view(np.uint64))}"


def thread_count():
    return len(os.listdir("/proc/self/task"))


def in_fork(check):
    """Runs `check` in a forked child, and fails if it does."""
    child = os.fork()
    if child == 0:
        try:
            check()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
