"""Scores two models by store and week over a Parquet data set, in memory that doesn't grow with it.

python examples/stream_parquet.py --rows 20000000     (needs pyarrow and tqdm)
"""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tqdm import tqdm

import fusedloss as fl

BATCH_ROWS = 250_000
KEYS = ["store", "week"]
MODELS = ["baseline", "candidate"]
LOSSES = {
    "rows": fl.Count(),
    "mae": fl.MAE(),
    "rmse": fl.RMSE(),
    "wape": fl.WAPE(),
    "bias": fl.Bias(),
}
WEEKS = np.datetime64("2024-01-01") + 7 * np.arange(13)


def generate(folder: Path, rows: int, stores: int, batch_rows: int = BATCH_ROWS) -> None:
    """Write sales and forecasts, a file at a time. The candidate is better, but for Leeds 7."""
    rng = np.random.default_rng(0)
    cities = ("Leeds", "Lyon", "Porto")
    names = pa.array(f"{cities[i % 3]} {i // 3}" for i in range(stores))
    demand = rng.uniform(0.1, 50, stores)
    candidate = demand + 25 * (np.array(names) == "Leeds 7")
    for start in tqdm(range(0, rows, batch_rows), desc="writing", unit="file"):
        store = rng.integers(0, stores, min(batch_rows, rows - start))
        columns = {
            "store": names.take(store),
            "week": rng.choice(WEEKS, len(store)),
            "sales": rng.poisson(demand[store]),
            "baseline": demand[store] * rng.lognormal(0, 0.2, len(store)),
            "candidate": pa.array(candidate[store], mask=rng.random(len(store)) < 0.01),
        }
        pq.write_table(pa.table(columns), folder / f"{start:012}.parquet")


def score(folder: Path) -> fl.Accumulator:
    """The sums of every store, week and model. One batch is in memory at a time."""
    paths = sorted(folder.glob("*.parquet"))
    rows = sum(pq.read_metadata(path).num_rows for path in paths)
    # Both models skip the rows that the candidate lacks, and a week without sales has no WAPE.
    accumulator = fl.Accumulator(LOSSES, nan_policy="omit_any", undefined="nan")
    with tqdm(total=rows, desc="scoring", unit="row", unit_scale=True) as progress:
        for path in paths:
            with pq.ParquetFile(path) as file:
                for batch in file.iter_batches(BATCH_ROWS):
                    forecasts = {model: batch[model] for model in MODELS}
                    accumulator.update(batch["sales"], forecasts, groups=batch.select(KEYS))
                    progress.update(batch.num_rows)
    return accumulator


def show(title: str, table: dict[str, Any], rows: Any = slice(None)) -> None:
    print(f"\n{title}")
    for line in (table, *zip(*(column[rows] for column in table.values()), strict=True)):
        print("".join(f"{x:12.2f}" if isinstance(x, float) else f"{x!s:>12}" for x in line))


def main(arguments: Sequence[str] | None = None) -> fl.Accumulator:
    """Generate a data set in a temporary folder, score it, and print it at three levels."""
    parser = argparse.ArgumentParser(description="Score a generated Parquet data set.")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--stores", type=int, default=3_000)
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder), options.rows, options.stores)
        accumulator = score(Path(folder))

    show("All the rows:", accumulator.result(by=[]))
    for keys in (["store"], KEYS):
        table = accumulator.result(by=keys)
        show(f"The worst by {' and '.join(keys)}:", table, np.argsort(-table["rmse"])[:5])
    return accumulator


if __name__ == "__main__":
    main()
