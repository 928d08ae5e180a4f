"""The `fusedloss` command."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fusedloss as fl
from fusedloss._cli import _losses, _output, main
from fusedloss._engine import _system
from table import EVERY_CASE


@pytest.fixture
def run(capsys):
    def run(*arguments):
        status = main(arguments)
        return status, capsys.readouterr().out

    return run


def test_no_command_checks_and_times_every_loss():
    done = subprocess.run(
        [sys.executable, "-m", "fusedloss"], capture_output=True, text=True, check=True
    )
    heading, table, *_, outcome = done.stdout.strip().split("\n\n")
    rows = table.splitlines()
    assert fl.info()["isa"] in heading
    assert len({len(row) for row in rows}) == 1
    assert {row.split()[0] for row in rows} >= {type(case.loss).__name__ for case in EVERY_CASE}
    assert all(" ok " in row for row in rows[1:])
    assert outcome == f"{2 * len(rows) - 2} of {2 * len(rows) - 2} checks passed."


def test_a_reader_that_leaves_early_is_no_error():
    command = [sys.executable, "-m", "fusedloss", "info"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_info(run):
    assert json.loads(run("info", "--json")[1]) == json.loads(run("--json", "info")[1]) == fl.info()
    assert ["isa", fl.info()["isa"]] in [line.split() for line in run("info")[1].splitlines()]


def test_check_takes_losses_with_parameters(run):
    status, text = run(
        "check", "--losses", "log-cosh", "Pinball([0.1, 0.9])", "--sizes", "2", "1e3", "--json"
    )
    found = json.loads(text)
    assert (status, found["ok"], len(found["checks"])) == (0, True, 8)
    assert {check["loss"] for check in found["checks"]} == {"LogCosh", "Pinball(tau=(0.1, 0.9))"}


@pytest.mark.parametrize("wrong", [1.0, np.nan])
def test_a_failed_check_is_reported_and_is_the_exit_status(wrong, run, monkeypatch):
    monkeypatch.setattr(fl.MAE, "__call__", lambda *arguments, **keywords: wrong)
    arguments = "check", "--losses", "mae", "mse", "--sizes", "100"
    status, text = run(*arguments)
    assert status == 1
    assert text.count("FAILED") == text.count("MAE() DIFFERS") == 2
    status, text = run(*arguments, "--json")
    found = json.loads(text, parse_constant=pytest.fail)
    assert (status, found["ok"]) == (1, False)


def test_bench_runs_the_grid_that_is_asked_for(run):
    before = fl.get_num_threads()
    arguments = "bench", "--losses", "huber", "--sizes", "100", "--dtypes", "float32"
    timings = json.loads(run(*arguments, "--threads", "3", "1", "--json")[1])["timings"]
    assert [(t["loss"], t["size"], t["threads"]) for t in timings] == [
        ("Huber", 100, n) for n in (3, 1)
    ]
    assert all(t["speedup"] == t["numpy_seconds"] / t["seconds"] for t in timings)
    assert fl.get_num_threads() == before
    assert "speed-up" in run(*arguments)[1]


def test_progress_goes_to_standard_error(capsys, monkeypatch):
    monkeypatch.setattr(_output, "PROGRESS_SECONDS", 0)
    main(["check", "--losses", "mse", "--json"])
    out, err = capsys.readouterr()
    assert json.loads(out)["ok"]
    assert err.splitlines() == ["checking 1 of 2", "checking 2 of 2"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--losses", "hubert"], "huber"),
        (["--losses", "Huber(delta=-1)"], "delta"),
        (["--losses", "Huber(width=1)"], "width"),
        (["--losses", "Huber(1"], "Huber(1"),
        (["--losses", "Huber(1)(2)"], "write it like"),
        (["--losses", "Huber(2 * 3)"], "2 * 3 is not a plain number"),
        (["--losses", "Huber(delta=1, delta=2)"], "twice"),
        (["--losses", f"Huber({'-' * 5000}1)"], "Huber(--"),
        (["--losses", f"Pinball([{10**400}])"], "Pinball(["),
        (["--losses", "Tukey(1e300)"], "Tukey"),
        *[(["--sizes", size], "not enough memory") for size in ("1e15", "2e18", "1e19", "1e300")],
        (["--sizes", "inf"], "whole number"),
        (["--sizes", "1.5"], "whole number"),
        (["--sizes", "many"], "many"),
        (["--threads", "0"], "whole number"),
        (["--calls", "third"], "hess"),
    ],
)
def test_bad_arguments(arguments, message, capsys):
    with pytest.raises(SystemExit) as stop:
        main(["bench", *arguments])
    assert stop.value.code == 2
    assert message in capsys.readouterr().err


@pytest.mark.linux
def test_a_size_that_the_system_would_grant_but_cannot_hold(monkeypatch, capsys):
    import resource

    before = resource.getrlimit(resource.RLIMIT_DATA)
    monkeypatch.setattr(_system, "spare_memory", lambda: 100_000_000)
    with pytest.raises(SystemExit, match="2"):
        main(["bench", "--losses", "mse", "--sizes", "2e7"])
    assert "not enough memory" in capsys.readouterr().err
    assert resource.getrlimit(resource.RLIMIT_DATA) == before


@pytest.mark.parametrize("start", [["-m", "fusedloss"], ["-Bmfusedloss"], ["bin/fusedloss"]])
def test_a_mistyped_instruction_set(start, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/fusedloss").write_text("from fusedloss._cli import main; exit(main())")
    monkeypatch.setenv("FUSEDLOSS_ISA", "axv2")
    monkeypatch.setenv("PYTHONPATH", str(Path(fl.__file__).parents[1]))
    done = subprocess.run(
        [sys.executable, *start, "info"], capture_output=True, text=True, cwd=tmp_path, check=False
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert "error: FUSEDLOSS_ISA is 'axv2'" in done.stderr


@pytest.mark.parametrize("loss", [fl.Huber(np.inf), *_losses.catalogue()], ids=repr)
def test_a_loss_can_be_given_as_it_is_printed(loss):
    assert _losses.parse(repr(loss)) == _losses.parse(_losses.label(loss)) == loss
