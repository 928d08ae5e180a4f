"""The instruction set and the threads: what is in use, and how to change it."""

import contextlib
import math
import operator
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fusedloss import _core

_CGROUPS = Path("/sys/fs/cgroup")
_PROCESS = Path("/proc/self")
_FORKED_WITHOUT_EXEC = 0x40


def info() -> dict[str, Any]:
    """The instruction set in use, those available, the thread limit, and versions."""
    from fusedloss import __version__

    return {
        "version": __version__,
        "isa": _core.isa(),
        "isas": _core.isas(),
        "threads": get_num_threads(),
        "openmp": _core.has_openmp(),
        "numpy": np.__version__,
    }


def get_num_threads() -> int:
    """The most threads that a call may use. Small calls use fewer."""
    return _core.thread_limit()


def set_num_threads(n: int | None) -> None:
    """Limit every call to `n` threads. `None` restores the default."""
    if n is not None and (isinstance(n, bool) or operator.index(n) < 1):
        raise ValueError(f"the number of threads must be at least 1, or None, not {n!r}")
    _core.set_thread_limit(0 if n is None else min(n, 2**31 - 1))


@contextlib.contextmanager
def single_threaded() -> Iterator[None]:
    """Keep this thread's calls on this thread, for a caller that is one of many workers."""
    previous = _core.set_local_thread_limit(1)
    try:
        yield
    finally:
        _core.set_local_thread_limit(previous)


def cpu_quota(cgroups: Path = _CGROUPS, process: Path = _PROCESS) -> int | None:
    """The cores that the tightest control group around this process allows, rounded up."""
    quotas = []
    for line in _read(process / "cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        own = Path(group.lstrip("/"))
        for folder in (cgroups / controllers / each for each in (own, *own.parents)):
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            match " ".join(_read(folder / name) for name in files).split():
                case [allowed, period] if allowed.isdigit():
                    quotas.append(math.ceil(int(allowed) / int(period)))
    return min(quotas, default=None)


def _was_forked() -> bool:
    # The flags are field 9. Field 2 is the command, in parentheses, and may hold anything.
    fields = _read(_PROCESS / "stat").rpartition(")")[2].split()
    return bool(fields) and bool(int(fields[6]) & _FORKED_WITHOUT_EXEC)


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def configure() -> None:
    """Take in the environment, once, at import."""
    _core.describe_process(cpu_quota() or 0, _was_forked())
    if name := os.environ.get("FUSEDLOSS_ISA"):
        if name not in _core.isas():
            raise ValueError(
                f"FUSEDLOSS_ISA is {name!r}, but this processor runs {', '.join(_core.isas())}"
            )
        _core.use_isa(name)
