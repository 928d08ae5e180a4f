"""Skips a test whose examples need a library that is not installed."""

import contextlib

import pytest

OPTIONAL = {
    "dask", "distributed", "jax", "lightgbm", "matplotlib", "ml_dtypes", "pandas", "polars",
    "pyarrow", "sklearn", "torch", "xarray", "xgboost",
}  # fmt: skip


@contextlib.contextmanager
def skip_if_missing():
    try:
        yield
    except ImportError as error:
        cause = error.__cause__ or error
        if isinstance(cause, ModuleNotFoundError) and cause.name.partition(".")[0] in OPTIONAL:
            pytest.skip(f"could not import {cause.name!r}: {cause}")
        raise
