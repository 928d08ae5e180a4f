"""Scores forecasts store by store over a Parquet data set, in memory that doesn't grow with it.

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
LOSSES = {
    "mae": fl.MAE(),
    "rmse": fl.RMSE(),
    "wape": fl.WAPE(),
    "q90": fl.Pinball(0.9),
    "bias": fl.Bias(),
    "max": fl.MaxError(),
}


def generate(folder: Path, rows: int, stores: int, batch_rows: int = BATCH_ROWS) -> None:
    """Write sales and forecasts, a file at a time. The forecasts for store 7 are far too high."""
    rng = np.random.default_rng(0)
    demand = rng.uniform(5, 50, stores)
    forecast = demand + np.where(np.arange(stores) == 7, 25, 0)
    for start in tqdm(range(0, rows, batch_rows), desc="writing", unit="file"):
        store = rng.integers(0, stores, min(batch_rows, rows - start), dtype=np.int32)
        columns = {"store": store, "sales": rng.poisson(demand[store]), "forecast": forecast[store]}
        pq.write_table(pa.table(columns), folder / f"{start:012}.parquet")


def score(folder: Path) -> dict[str, Any]:
    """Every loss for every store. One batch is in memory at a time."""
    paths = sorted(folder.glob("*.parquet"))
    rows = sum(pq.read_metadata(path).num_rows for path in paths)
    accumulator = fl.Accumulator(LOSSES)
    with tqdm(total=rows, desc="scoring", unit="row", unit_scale=True) as progress:
        for path in paths:
            with pq.ParquetFile(path) as file:
                for batch in file.iter_batches(BATCH_ROWS):
                    accumulator.update(batch["sales"], batch["forecast"], groups=batch["store"])
                    progress.update(batch.num_rows)
    return accumulator.result()


def main(arguments: Sequence[str] | None = None) -> dict[str, Any]:
    """Generate a data set in a temporary folder, score it, and print the worst stores."""
    parser = argparse.ArgumentParser(description="Score a generated Parquet data set by store.")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--stores", type=int, default=30_000)
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder), options.rows, options.stores)
        scores = score(Path(folder))

    print(f"The worst of {len(scores['group']):,} stores, by RMSE:")
    print("".join(f"{name:>9}" for name in ("store", *LOSSES)))
    for i in np.argsort(-scores["rmse"])[:5]:
        print(f"{scores['group'][i]:9}" + "".join(f"{scores[name][i]:9.2f}" for name in LOSSES))
    return scores


if __name__ == "__main__":
    main()
