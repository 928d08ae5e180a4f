"""The Parquet example runs, and gives the result of one call on all its rows."""

import runpy
from pathlib import Path

import pytest

import fusedloss as fl
from pipelines.common import assert_same

pq = pytest.importorskip("pyarrow.parquet")
pytest.importorskip("tqdm")


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / "stream_parquet.py"))


def test_it_finds_the_bad_store(example, capsys):
    scores = example["main"](["--rows", "5000", "--stores", "20"])
    assert scores["group"][scores["rmse"].argmax()] == 7
    assert "scoring: 100%" in capsys.readouterr().err


def test_streaming_equals_one_call(example, tmp_path):
    example["generate"](tmp_path, 5000, 300, batch_rows=700)
    table = pq.read_table(tmp_path)
    whole = fl.evaluate(example["LOSSES"], table["sales"], table["forecast"], groups=table["store"])
    assert_same(example["score"](tmp_path), whole)
