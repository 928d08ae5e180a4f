"""Puts a thread, or its OpenMP team, in another floating-point mode."""

import contextlib
import ctypes
import platform
import sys

LIBM = ctypes.CDLL("libm.so.6") if sys.platform == "linux" else None
Environment = ctypes.c_uint32 * 8

# In glibc's fenv_t: the word with the vector unit's controls, and some of their bits.
if platform.machine() == "x86_64":
    CONTROL, STATUS_BITS = 7, 0x3F
    FLUSHING = {"flush-to-zero": 0x8000, "denormals-are-zero": 0x40}
    ROUNDING = {"down": 0x400, "up": 0x800, "to-zero": 0xC00}
else:
    CONTROL, STATUS_BITS = 0, 0
    FLUSHING = {"flush-to-zero": 0x1000000}
    ROUNDING = {"down": 0x800000, "up": 0x400000, "to-zero": 0xC00000}
MODES = [*FLUSHING, *ROUNDING]


def environment():
    found = Environment()
    LIBM.fegetenv(found)
    return found


def current_mode():
    return environment()[CONTROL] & ~STATUS_BITS, LIBM.fegetround()


def enter(mode):
    changed = environment()
    changed[CONTROL] |= FLUSHING.get(mode, 0)
    LIBM.fesetenv(changed)
    LIBM.fesetround(ROUNDING.get(mode, 0))


@contextlib.contextmanager
def in_mode(mode):
    """The body must leave the mode as it finds it."""
    before, usual = environment(), current_mode()
    enter(mode)
    try:
        entered = current_mode()
        assert entered != usual
        yield
        assert current_mode() == entered
    finally:
        LIBM.fesetenv(before)


def on_both_members(action):
    """Runs `action` on each thread of the calling thread's team of two."""
    callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: action())
    ctypes.CDLL("libgomp.so.1").GOMP_parallel(callback, None, 2, 0)
