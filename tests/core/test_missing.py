"""NaN under each policy, and infinities, for every loss and argument."""

import itertools

import numpy as np
import pytest

import fusedloss as fl
from core.checks import assert_close, assert_matches_reference, each, each_dtype
from table import CASES, ELEMENTWISE, flatten

WHERE = 131


def with_nan(case, dtype, position):
    arrays = case.sample(200, dtype)
    arrays[position][WHERE:][::50] = np.nan
    return arrays


def calls(case):
    if case.is_score:
        return [case.loss]
    return [case.loss, case.loss.value_and_grad, case.loss.value_grad_hess]


@each_dtype
@each(CASES)
def test_raise_names_the_first_missing_value(case, dtype, isa):
    for position, name in enumerate(
        ["y_true", "y_pred", "(variance|scale|std|dispersion)"][: len(case.domains)]
    ):
        arrays = with_nan(case, dtype, position)
        policies = ("raise", "omit") if position else ("raise",)
        for call, reduction, policy in itertools.product(calls(case), case.reductions, policies):
            with pytest.raises(ValueError, match=rf"{name}\[{WHERE}[],]"):
                call(*arrays, reduction=reduction, nan_policy=policy)


@each_dtype
@each(CASES)
def test_omit_is_weight_zero(case, dtype, isa):
    arrays = with_nan(case, dtype, 0)
    arrays[1][WHERE] = np.nan
    present = ~np.isnan(arrays[0])
    masked = [np.ma.array(case.sample(200, dtype)[0], mask=~present), *arrays[1:]]
    for reduction in case.reductions:
        expected = case.results(
            *case.sample(200, dtype), reduction=reduction, sample_weight=present
        )
        for data in (arrays, masked):
            assert_close(
                case.results(*data, reduction=reduction, nan_policy="omit"), expected, dtype
            )


@each_dtype
@each(CASES)
def test_propagate_reaches_the_value_and_that_gradient(case, dtype, isa):
    for position, reduction in itertools.product(range(len(case.domains)), case.reductions):
        arrays = with_nan(case, dtype, position)
        keywords = {"reduction": reduction, "nan_policy": "propagate"}
        for call in calls(case):
            for result in flatten(call(*arrays, **keywords)):
                assert np.isnan(result[WHERE] if np.ndim(result) else result).all()
        assert_matches_reference(case.loss, *arrays, **keywords)


@each(CASES)
@pytest.mark.parametrize("axis", [0, 1])
def test_propagate_stays_in_its_slice(case, axis, isa):
    for position in range(len(case.domains)):
        arrays = case.sample((5, 5))
        arrays[position][2, 2] = np.nan
        for result in case.results(*arrays, axis=axis, nan_policy="propagate")[:1]:
            assert np.isnan(result[2]).all()
            assert np.isfinite(np.delete(result, 2, axis=0)).all()
        assert_matches_reference(case.loss, *arrays, axis=axis, nan_policy="propagate")


@each_dtype
@each(ELEMENTWISE)
def test_no_branch_hides_a_nan(case, dtype, isa):
    """Beside zeros and infinities, where a formula may select a constant."""
    special = [0.0, 1.0, np.inf, -np.inf, np.nan]
    for point in itertools.product(special, repeat=len(case.domains)):
        legal = all(np.isnan(x) or d.contains(x) for x, d in zip(point, case.domains, strict=True))
        if legal and np.isnan(point).any() and not (np.isinf(point[0]) and point[0] == point[1]):
            results = case.results(
                *at(case, point, dtype), reduction="none", nan_policy="propagate"
            )
            assert all(np.isnan(result).all() for result in results), point


def test_a_missing_head_reaches_the_value_of_its_neighbour(isa):
    loss = fl.Pinball([0.1, 0.5, 0.9], crossing_penalty=1.0)
    y, p = [0.0, 0.0], [[1.0, np.nan, 0.0], [3.0, 2.0, 1.0]]
    value, grad = loss.value_and_grad(y, p, nan_policy="propagate")
    assert np.isnan(value)
    assert np.isnan(grad[0, 1])
    assert np.isfinite(grad[1]).all()
    assert_matches_reference(loss, y, p, nan_policy="propagate")


def at(case, point, dtype=np.float64):
    return [np.full((3, *(case.heads if i else ())), x, dtype) for i, x in enumerate(point)]


def approaches(case):
    """Each way for one argument to grow without bound while the others stay put."""
    ordinary = [[x for x in (-2.0, 0.0, 0.5, 1.0, 2.0) if d.contains(x)] for d in case.domains]
    for position, domain in enumerate(case.domains):
        is_logarithm = position in case.logarithms
        for sign in filter(domain.contains, (-1.0, 1.0)):
            if not domain.contains(sign * np.inf):
                continue
            sizes = (75, 150, np.inf) if is_logarithm else (1e40, 1e80, np.inf)
            for rest in itertools.product(*ordinary[:position], *ordinary[position + 1 :]):
                yield [(*rest[:position], sign * size, *rest[position:]) for size in sizes]


@each_dtype
@each(ELEMENTWISE)
def test_an_infinite_input_gives_the_limit(case, dtype, isa):
    paths = np.array(list(approaches(case)))
    far, farther, infinite = (
        [np.multiply.outer(x, np.ones(case.heads if i else ())) for i, x in enumerate(points.T)]
        for points in paths.swapaxes(0, 1)
    )

    def reference(arrays):
        return np.array(flatten(fl.reference.value_grad_hess(case.loss, *arrays, reduction="none")))

    first, second = reference(far), reference(farther)
    growing = np.abs(second) > 1.5 * np.abs(first) + 1e-9
    limit = np.where(growing, np.copysign(np.inf, second), second)
    infinite = [array.astype(dtype) for array in infinite]
    for got in (reference(infinite), np.array(case.results(*infinite, reduction="none"))):
        wrong = np.argwhere(~np.isclose(got, limit, rtol=1e-5, atol=1e-9))
        assert not wrong.size, [(i[0], paths[i[1], -1], got[*i], limit[*i]) for i in wrong[:6]]


@each_dtype
@each(CASES)
@pytest.mark.parametrize("policy", ["raise", "omit", "propagate"])
def test_infinity_minus_infinity_is_outside_the_domain(case, policy, dtype, isa):
    arrays = case.sample(200, dtype)
    arrays[0][WHERE] = arrays[1][WHERE] = np.inf
    for call in calls(case):
        with pytest.raises(ValueError, match=rf"\[{WHERE}[],].*inf"):
            call(*arrays, nan_policy=policy)


@each_dtype
@each([case for case in CASES if case.loss != fl.Correlation()])
def test_an_infinite_prediction_among_finite_ones(case, dtype, isa):
    arrays = case.sample(200, dtype)
    arrays[1][WHERE] = np.inf
    assert not any(np.isnan(result).any() for result in case.results(*arrays))
    assert_matches_reference(case.loss, *arrays)


@pytest.mark.parametrize(
    ("loss", "arrays"),
    [
        (fl.Bias(), ([0, 0], [np.inf, -np.inf])),
        (fl.Poisson(), ([np.inf, np.inf], [0.5, 2])),
        (fl.MAPE(), ([np.inf], [-np.inf])),
        (fl.WAPE(), ([np.inf, 1], [0, 0])),
        (fl.R2(), ([np.inf, 1], [0, 0])),
        (fl.Correlation(), ([0, 1], [np.inf, 0])),
    ],
)
def test_infinities_without_a_limit_are_refused(loss, arrays, isa):
    with pytest.raises(ValueError, match="inf"):
        loss(*arrays)
    with pytest.raises(ValueError, match="inf"):
        fl.reference.value(loss, *arrays)


@each([case for case in CASES if case.row.third])
@pytest.mark.parametrize("y", [1.0, np.inf])
def test_an_infinite_residual_over_an_infinite_scale_has_no_limit(case, y, isa):
    with pytest.raises(ValueError, match="no limit"):
        case.results([y], [np.inf], [np.inf])
    with pytest.raises(ValueError, match="no limit"):
        fl.reference.value(case.loss, [y], [np.inf], [np.inf])


def test_nan_propagates_when_the_gradient_overwrites_the_prediction(isa):
    """The gradient is no valid prediction, so nothing may read the array again."""
    y, p = np.array([np.nan, 4.0]), np.array([1.0, 2.0])
    value, _ = fl.Poisson().value_and_grad(y, p, nan_policy="propagate", out=p)
    np.testing.assert_array_equal([value, *p], [np.nan, np.nan, -0.5])


@each_dtype
@each(ELEMENTWISE)
def test_many_propagated_values_leave_the_others_alone(case, dtype, isa):
    clean = case.sample(5003, dtype)
    gaps = np.random.default_rng(1).random(5003) < 0.05
    gaps[1024:3072] = False
    weights = np.arange(5003, dtype=dtype) % 3
    keywords = {"reduction": "none", "sample_weight": weights, "nan_policy": "propagate"}
    found = case.results(np.where(gaps, np.nan, clean[0]), *clean[1:], **keywords)
    spoilt = gaps & (weights > 0)
    for got, expected in zip(found, case.results(*clean, **keywords), strict=True):
        assert np.isnan(got[spoilt]).all()
        assert_close([got[~spoilt]], [expected[~spoilt]], dtype)


@each_dtype
def test_a_propagated_value_hides_nothing_else(dtype, isa):
    y, p = np.ones((2, 3000), dtype)
    p[::7] = np.nan
    y[2100] = -1
    with pytest.raises(fl.InputError, match=r"y_true\[2100\]"):
        fl.Poisson("log")(y, p, nan_policy="propagate")
    y[2100], y[2101] = 1, np.inf
    _, grad = fl.Huber().value_and_grad(y, p, reduction="sum", nan_policy="propagate")
    np.testing.assert_array_equal(grad[2099:2103], [0, np.nan, -1, 0])
