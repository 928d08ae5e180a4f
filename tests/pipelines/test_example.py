"""The Parquet example runs, and gives the result of one call on all its rows."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import fusedloss as fl

pq = pytest.importorskip("pyarrow.parquet")
pytest.importorskip("tqdm")


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / "stream_parquet.py"))


def test_it_finds_the_bad_store(example, capsys):
    example["main"](["--rows", "5000", "--stores", "30"])
    printed = capsys.readouterr()
    worst = printed.out.partition("The worst by store:\n")[2].splitlines()[1]
    assert worst.split()[:3] == ["Leeds", "7", "candidate"]
    assert "scoring: 100%" in printed.err


@pytest.mark.parametrize("keys", [["store", "week"], ["week"]])
def test_streaming_equals_one_call(example, tmp_path, keys):
    example["generate"](tmp_path, 5000, 300, batch_rows=700)
    table = pq.read_table(tmp_path)
    whole = fl.evaluate(
        example["LOSSES"],
        table["sales"],
        {model: table[model] for model in example["MODELS"]},
        groups=table.select(keys),
        nan_policy="omit_any",
        undefined="nan",
    )
    streamed = example["score"](tmp_path).result(by=keys)
    assert list(streamed) == [*keys, "model", *example["LOSSES"]]
    for name in (*keys, "model"):
        np.testing.assert_array_equal(streamed[name], whole[name], strict=True)
    for name in example["LOSSES"]:
        np.testing.assert_allclose(streamed[name], whole[name], rtol=1e-12, atol=1e-12)
