"""An interrupt or a signal handler finds an accumulator whole, wherever it strikes."""

import contextlib
import itertools
import pickle
import signal
import sys
import threading

import numpy as np
import pytest

import fusedloss as fl
from fusedloss._pipelines import _tally
from pipelines.common import MAE

# Each has the earlier batches, and then the one that is interrupted, as (errors, groups).
STREAMS = {
    "first": [([1, 2], ["a", "b"])],
    "no groups": [([1, 2], None), ([4], None)],
    "the table grows": [([1, 2], ["a", "b"]), ([4, 8, 16], ["b", "c", "d"])],
    "the table has room": [([1] * 3, [*"abc"]), ([2], ["d"]), ([4, 8], ["a", "e"])],
}
each_stream = pytest.mark.parametrize("batches", STREAMS.values(), ids=STREAMS)


def fed(batches, accumulator=None):
    accumulator = accumulator or fl.Accumulator(MAE)
    for errors, groups in batches:
        accumulator.update(np.zeros(len(errors)), np.array(errors, float), groups=groups)
    return accumulator


def further(batches):
    return [([32, 64], batches[0][1] and ["z", "a"]), ([128, 256], batches[0][1] and ["d", "y"])]


@contextlib.contextmanager
def handler_at(step, handler):
    """Calls `handler` before one bytecode of the accumulator's own. Yields whether it has."""
    steps, struck = itertools.count(), []

    def trace(frame, event, _):
        if not frame.f_globals.get("__name__", "").endswith(
            ("._accumulator", "._tally", "._slots")
        ):
            return None
        frame.f_trace_opcodes = True
        if event == "opcode" and next(steps) == step:
            struck.append(step)
            handler()
        return trace

    # Python 3.12 traces bytecodes only if some frame has asked before tracing starts.
    sys._getframe().f_trace_opcodes = True
    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        yield struck
    finally:
        sys.settrace(previous)


def at_every_step(earlier, work, handler):
    """Yields a fresh accumulator after `work`, for each step at which `handler` can come in."""
    for step in itertools.count():
        accumulator = fed(earlier)
        with (
            handler_at(step, lambda own=accumulator: handler(own)) as struck,
            contextlib.suppress(KeyboardInterrupt),
        ):
            work(accumulator)
        if not struck:
            assert step > 50
            return
        yield accumulator


def in_another_thread(work):
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(30)
    assert not thread.is_alive()


def interrupt(_):
    raise KeyboardInterrupt


@each_stream
@pytest.mark.parametrize("merging", [False, True], ids=["update", "merge"])
def test_an_interrupted_batch_counts_whole_or_not_at_all(batches, merging):
    earlier, last, more = batches[:-1], batches[-1:], further(batches)
    states = [fed(each).to_dict() for each in (earlier, batches)]
    ends = [fed(each + more).to_dict() for each in (earlier, batches)]
    other, outcomes = fed(last), []

    def work(accumulator):
        return accumulator.merge(other) if merging else fed(last, accumulator)

    for accumulator in at_every_step(earlier, work, interrupt):
        outcomes.append(states.index(accumulator.to_dict()))
        in_another_thread(lambda own=accumulator: fed(more, own))
        assert accumulator.to_dict() == ends[outcomes[-1]]
    assert outcomes == sorted(outcomes)
    assert set(outcomes) == {0, 1}


@each_stream
def test_a_handler_saves_a_whole_state(batches):
    states, saved = [fed(each).to_dict() for each in (batches[:-1], batches)], []

    def save(accumulator):
        saved.append(states.index(pickle.loads(pickle.dumps(accumulator)).to_dict()))

    for accumulator in at_every_step(batches[:-1], lambda own: fed(batches[-1:], own), save):
        assert accumulator.to_dict() == states[1]
    assert saved == sorted(saved)


@each_stream
@pytest.mark.parametrize("how", ["update", "merge", "wait for a thread"])
def test_a_handler_adds_batches_of_its_own(batches, how):
    more = further(batches)
    other, expected = fed(more), fed(batches + more).to_dict()
    handler = {
        "update": lambda own: fed(more, own),
        "merge": lambda own: own.merge(other),
        "wait for a thread": lambda own: in_another_thread(lambda: fed(more, own)),
    }[how]
    for accumulator in at_every_step(batches[:-1], lambda own: fed(batches[-1:], own), handler):
        assert accumulator.to_dict() == expected


@each_stream
@pytest.mark.parametrize("count", [1, 2])
def test_a_read_is_whole_when_a_handler_adds(batches, count):
    more, read = further(batches)[:count], []
    states = [fed(each).to_dict() for each in (batches, batches + more)]
    for _ in at_every_step(
        batches, lambda own: read.append(own.to_dict()), lambda own: fed(more, own)
    ):
        assert read[-1] in states


def test_a_batch_that_is_short_of_memory_changes_nothing(monkeypatch):
    def fail(*_):
        raise MemoryError

    batches = STREAMS["the table grows"]
    accumulator = fed(batches[:1])
    with monkeypatch.context() as patch:
        patch.setattr(_tally, "merging_step", fail)
        with pytest.raises(MemoryError):
            fed(further(batches), accumulator)
    assert fed(batches[1:], accumulator).to_dict() == fed(batches).to_dict()


def test_an_overflow_is_raised_to_its_own_caller_only():
    earlier, more = [([1e308], ["a"])], [([1, 2], ["y", "z"])]
    expected = fed(earlier + more).to_dict()

    def overflow(accumulator):
        with pytest.raises(ValueError, match="range of float64"):
            fed([([1e308, 1], ["a", "z"])], accumulator)

    for accumulator in at_every_step(earlier, overflow, lambda own: fed(more, own)):
        assert accumulator.to_dict() == expected


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_frequent_signals_do_not_starve_a_large_batch():
    accumulator, ones, handled = fl.Accumulator(MAE), np.ones(50_000), []

    def handler(*_):
        handled.append(accumulator.update([0], [1], groups=[-len(handled) - 1]))
        signal.setitimer(signal.ITIMER_VIRTUAL, 1e-3)

    previous = signal.signal(signal.SIGVTALRM, handler)
    try:
        handler()
        for start in range(0, 200_000, 25_000):
            accumulator.update(ones, 2 * ones, groups=start + np.arange(len(ones)))
    finally:
        signal.signal(signal.SIGVTALRM, signal.SIG_IGN)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    result = accumulator.result()
    assert result["group"].tolist() == list(range(-len(handled), 225_000))
    assert (result["mae"] == 1).all()
