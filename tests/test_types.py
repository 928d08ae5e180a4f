"""What a type checker makes of user code."""

import os
import shutil
import subprocess
import sys
import typing
from pathlib import Path

import pytest

import fusedloss as fl
from fusedloss._losses.loss import CATALOGUE


def test_mypy_knows_the_results_and_finds_the_mistakes(tmp_path):
    pytest.importorskip("mypy")
    # Only NumPy's types are needed, and those of the frameworks take a minute to read.
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\nstrict = True\nfollow_imports = silent\n"
        "[mypy-matplotlib.*,torch.*,pandas.*,polars.*,pyarrow.*,xarray.*,sklearn.*,scipy.*]\n"
        "follow_imports = skip\n"
    )
    # From here, mypy finds the package under test whether or not that is installed.
    compiled = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(Path(fl.__file__).parent, tmp_path / "fusedloss", ignore=compiled)
    sample = Path(__file__).with_name("typed_usage.py")
    command = [sys.executable, "-m", "mypy", "--cache-dir", os.devnull, sample]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("name", [name for name in CATALOGUE if name in fl.__all__])
def test_a_loss_is_typed_as_it_describes_itself(name):
    kind = CATALOGUE[name]
    try:
        described = kind()._description
    except TypeError:  # Its arguments depend on how it is made, so it may claim none.
        assert "_takes" not in typing.get_type_hints(kind)
        return
    expected = described.predicted[-1].name if len(described.predicted) > 1 else "y_pred"
    if not described.differentiable:
        expected = "score"
    elif any(kind(**variant)._description.last_axis for variant in ({}, *kind._variants)):
        expected = "heads"
    assert typing.get_type_hints(kind)["_takes"] == typing.ClassVar[typing.Literal[expected]]
