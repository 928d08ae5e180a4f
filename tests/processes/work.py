"""What the child processes do. Importing this doesn't import fusedloss."""

import contextlib
import mmap
import os
import sys
import traceback
from pathlib import Path

import numpy as np


def large_call(seed=0):
    """The bits of a call that is long enough to ask for threads."""
    import fusedloss as fl

    y_true, y_pred = np.random.default_rng(seed).normal(size=(2, 1_000_003))
    value, grad = fl.LogCosh().value_and_grad(y_true, y_pred)
    return f"{value.hex()} {np.bitwise_xor.reduce(grad.view(np.uint64))}"


def thread_count():
    """The live threads, but for the one that watches idle buffers."""
    if core := sys.modules.get("fusedloss._core"):
        core.drop_idle_buffers()
    return live_threads()


def live_threads():
    """A thread that has been joined may still be listed for a moment, marked as exiting."""
    exiting = 0x4
    count = 0
    for task in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):
            count += not int((task / "stat").read_text().rpartition(")")[2].split()[6]) & exiting
    return count


def address_space():
    return int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE


def leave_room_for(size):
    """From here on, the process can map only `size` more bytes than it has now."""
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (address_space() + size, resource.RLIM_INFINITY))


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
