"""Assertions that the core tests share."""

import numpy as np
import pytest

import fusedloss as fl

DTYPES = [np.float32, np.float64]
each_dtype = pytest.mark.parametrize("dtype", DTYPES)


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=repr)


def assert_matches_reference(loss, *arrays, **keywords):
    """All three calls keep the accuracy contract, measured against the reference."""
    report = fl.validate(loss, *arrays, **keywords)
    assert report.ok, f"shape {np.shape(arrays[1])}, {keywords}\n{report}"


def assert_same_bits(got, expected):
    for one, other in zip(got, expected, strict=True):
        np.testing.assert_array_equal(one, other, strict=True)


def assert_close(got, expected, dtype=np.float64):
    """For two routes to one result, on ordinary data."""
    tolerance = 1e-5 if dtype == np.float32 else 1e-12
    for one, other in zip(got, expected, strict=True):
        assert np.shape(one) == np.shape(other)
        size = np.abs(other, where=np.isfinite(other), out=np.zeros(np.shape(other))).max(initial=0)
        np.testing.assert_allclose(one, other, rtol=tolerance, atol=tolerance / 10 * size)
