"""`fusedloss bench` gives every rival the job that it gives us."""

import json
import sys
from functools import partial

import numpy as np
import pytest

import fusedloss as fl
from core.checks import each, each_dtype
from fusedloss._cli import _losses, main
from fusedloss._cli._race import formulas, rivals
from fusedloss._cli._race.terms import Term, written
from fusedloss._cli._race.timing import agree, flattened, job_for, own_call, race
from fusedloss._engine._runtime import byte_mover
from table import EVERY_CASE

each_weighting = pytest.mark.parametrize("weighted", [False, True])


def assert_same_job(job, calls, tolerance):
    ours = flattened(own_call(job)())
    for name, call in calls.items():
        found = list(map(np.asarray, call()))
        assert [each.shape for each in found] == list(map(np.shape, ours)), name
        assert {each.dtype for each in found[1:]} <= {job.arrays[0].dtype}, name
        for theirs, right in zip(found, ours, strict=True):
            allowed = tolerance * np.abs(right).max()
            np.testing.assert_allclose(theirs, right, rtol=0, atol=allowed, err_msg=name)


@each_weighting
@each_dtype
@each([case for case in EVERY_CASE if formulas.name_of(case.loss)])
def test_numpy_does_our_job_in_our_dtype(case, dtype, weighted):
    call = "hess" if case.loss._description.differentiable else "value"
    job = job_for(case.loss, 200, dtype, call, weighted)
    (found,) = rivals.in_numpy(job).items()
    assert_same_job(job, dict([found]), 1e-3 if dtype is np.float32 else 1e-10)


def test_which_losses_have_no_formula():
    lacking = {type(loss) for loss in _losses.catalogue() if not formulas.name_of(loss)}
    assert lacking == {fl.Count, fl.EnsembleCRPS, fl.IntervalScore, fl.Pinball}
    assert formulas.name_of(fl.Pinball([0.1, 0.9]))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("library", rivals._PEERS)
@pytest.mark.parametrize(
    ("loss", "call", "weighted"),
    [(fl.Huber(), "hess", False), (fl.GaussianCRPS("log"), "grad", True)],
    ids=str,
)
def test_each_peer_does_our_job(library, loss, call, weighted, monkeypatch):
    module = pytest.importorskip(library)
    if library == "torch":  # Tracing shows that it would compile, in a hundredth of the time.
        monkeypatch.setattr(
            module, "compile", partial(module.compile, backend="eager", fullgraph=True)
        )
        monkeypatch.setattr(module, "set_num_threads", lambda count: None)
    job = job_for(loss, 100, "float32", call, weighted)
    calls = rivals._PEERS[library](job, 1)
    assert calls
    assert_same_job(job, calls, 1e-4)


def test_a_rival_runs_only_the_steps_that_are_wanted():
    y, p = Term("y"), Term("p")
    results = formulas.ELEMENTWISE["MAE"](fl.MAE(), y, p)
    assert written(formulas.up_to(0, results))[:2] == ([], ["abs((p - y))"])
    assert written(formulas.up_to(1, results))[:2] == (["t0 = (p - y)"], ["abs(t0)", "sign(t0)"])


def test_a_wrong_rival_is_not_timed(monkeypatch, capsys):
    monkeypatch.setitem(formulas.ELEMENTWISE, "MAE", formulas.ELEMENTWISE["MSE"])
    found = race(job_for(fl.MAE(), 100, "float64"), budget=1e-4)
    assert (found["wrong_rivals"], found["rival_seconds"]) == (["NumPy"], {})
    assert not agree([1.0], [np.nan])
    main(["bench", "--losses", "mae", "--sizes", "100", "--dtypes", "float64"])
    assert "MAE in float64: the quick formula is far off in NumPy" in capsys.readouterr().out


def test_a_gap_in_the_table_is_explained(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "scipy", None)
    main(["bench", "--losses", "GaussianCRPS", "--sizes", "100", "--dtypes", "float64"])
    printed = capsys.readouterr().out
    assert " - " in printed
    assert "GaussianCRPS: NumPy has no plain formula, or it needs SciPy." in printed


def test_each_call_counts_its_own_bytes(capsys):
    arguments = "--losses mse r2 --sizes 1000 --dtypes float32 --calls value hess --weights --json"
    main(["bench", *arguments.split()])
    timings = json.loads(capsys.readouterr().out)["timings"]
    found = [(t["call"], round(t["bytes_per_second"] * t["seconds"])) for t in timings]
    assert found == [("value", 12_000), ("hess", 20_000), ("value", 12_000)]
    assert all(t["weighted"] and t["limit_bytes_per_second"] > 0 for t in timings)


def test_peers_that_are_not_installed_are_named(monkeypatch, capsys):
    for library in rivals._PEERS:
        monkeypatch.setitem(sys.modules, library, None)
    assert main(["bench", "--losses", "mse", "--sizes", "10", "--peers"]) == 0
    assert "not raced: torch, jax, numba" in capsys.readouterr().err


def test_the_plot(tmp_path, capsys):
    pytest.importorskip("matplotlib")
    grid = ["bench", "--losses", "mse", "huber", "--sizes", "10", "--dtypes", "float32", "--plot"]
    assert main([*grid, str(tmp_path / "race.svg")]) == 0
    assert "Speed-up over the fastest library" in (tmp_path / "race.svg").read_text("utf-8")
    for path, cause in ("race.txt", "must end in"), ("absent/race.png", "can't be written"):
        with pytest.raises(SystemExit, match="2"):
            main([*grid, str(tmp_path / path)])
        assert cause in capsys.readouterr().err


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("rows", [16, 30_000 * 16])
def test_the_limit_reads_and_writes_every_byte(stream, rows, isa):
    y, p, *outputs = job_for(fl.GammaNLL(), rows, "float32", weighted=True).arrays
    byte_mover([y, p], outputs, stream)()
    for output in outputs:
        np.testing.assert_array_equal(output.view(np.uint32), y.view(np.uint32) ^ p.view(np.uint32))
    with pytest.raises(ValueError, match="cache line"):
        byte_mover([y[1:]], [], stream)
