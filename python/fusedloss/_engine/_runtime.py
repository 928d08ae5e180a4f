"""The instruction set, the threads, and the other conditions that a call runs under."""

import contextlib
import functools
import importlib
import operator
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypedDict, TypeVar, cast

import numpy as np

from fusedloss import _core
from fusedloss._engine._system import cpu_quota, was_forked

VERSION = "0.1.0"

byte_mover = _core.byte_mover

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Info(TypedDict):
    version: str
    isa: str
    isas: list[str]
    threads: int
    openmp: bool
    numpy: str


def info() -> Info:
    """The instruction set in use, those available, the threads, and versions.

    Returns:
        A dictionary of "version", "isa", "isas", "threads", "openmp" and "numpy". "openmp" is
        False where the threads are fusedloss's own pool.

    Examples:
        >>> fl.info()["isa"] in fl.info()["isas"]
        True
    """
    return {
        "version": VERSION,
        "isa": _core.isa(),
        "isas": _core.isas(),
        "threads": get_num_threads(),
        "openmp": _core.has_openmp(),
        "numpy": np.__version__,
    }


def get_num_threads() -> int:
    """The most threads that a call may use. Small calls use fewer.

    Returns:
        The limit that `set_num_threads` set, or else the default.

    Examples:
        >>> fl.get_num_threads() >= 1
        True
    """
    return _core.thread_limit()


def set_num_threads(n: int | None) -> None:
    """Limit the threads of every call.

    Args:
        n: At least 1, or None to restore the default.

    Examples:
        >>> fl.set_num_threads(1)
        >>> fl.get_num_threads()
        1
        >>> fl.set_num_threads(None)
    """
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


def guarded(function: _Function) -> _Function:
    """For a public function that computes with NumPy, or with Python's floats.

    It runs in the default floating-point mode, and NumPy gets our idle buffers if it runs short.
    """

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return _core.call_guarded(function, *arguments, **keywords)

    return cast("_Function", call)


def choose_isa() -> None:
    """Use the instruction set that the environment names, if it names one."""
    if name := os.environ.get("FUSEDLOSS_ISA"):
        if name not in _core.isas():
            raise ValueError(
                f"FUSEDLOSS_ISA is {name!r}, but this processor runs {', '.join(_core.isas())}"
            )
        _core.use_isa(name)


def configure() -> None:
    """Take in the environment, once, at import."""
    _core.describe_process(cpu_quota() or 0, was_forked())
    if not _core.has_openmp():
        # threadpoolctl finds OpenMP by itself, but has to be told of the pool.
        with contextlib.suppress(ImportError):
            importlib.import_module("fusedloss._engine._threadpoolctl")
    try:
        choose_isa()
    except ValueError:
        # The package is imported before the command can catch an error, so the command asks again.
        if not _is_the_command():
            raise


def _is_the_command() -> bool:
    if sys.argv[0] != "-m":
        return Path(sys.argv[0]).name in ("fusedloss", "fusedloss.exe")
    # Python is still looking for the module, which may be joined to its option: -Imfusedloss.
    module = sys.orig_argv[-len(sys.argv)]
    return (module.partition("m")[2] if module.startswith("-") else module) == "fusedloss"
