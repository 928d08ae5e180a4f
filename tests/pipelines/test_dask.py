"""`fusedloss.dask` gives the results of the calls in memory."""

import functools

import numpy as np
import pytest

import fusedloss as fl
from fusedloss._pipelines._scoring import Scoring
from pipelines.common import LOSSES, MAE, assert_same, sample
from table import CASES, DIFFERENTIABLE, flatten

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")
fld = pytest.importorskip("fusedloss.dask")


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="sync"):
        yield


def lazily(call, *arguments, **keywords):
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed too early")):
        return call(*arguments, **keywords)


def unequally(arrays):
    sized = zip(arrays, (25, 40, 31), strict=False)
    return [da.from_array(array, (rows, *[1] * (array.ndim - 1))) for array, rows in sized]


def assert_same_gradient(lazy, expected, rtol=1e-12):
    for got, right in zip(dask.compute(*flatten(lazy)), flatten(expected), strict=True):
        assert type(got) is type(right)
        np.testing.assert_allclose(got, right, rtol=rtol, strict=True)


@pytest.fixture
def frame():
    y, p = sample(200)
    stores = np.array(["a", "b", "c", "d"])[np.arange(200) % 3 + np.arange(200) // 150]
    return pd.DataFrame({"y": y, "p": p, "w": np.arange(200) % 4, "store": stores})


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_every_loss_on_unequal_chunks(case):
    arrays, losses = case.sample((60, 2)), {"loss": case.loss}
    weight, groups = np.arange(60) % 4, np.arange(60) % 3
    lazy = {"sample_weight": weight, "groups": da.from_array(groups, 7)}
    got = lazily(fld.evaluate, losses, *unequally(arrays), **lazy).compute()
    assert_same(got, fl.evaluate(losses, *arrays, sample_weight=weight, groups=groups))


@pytest.mark.parametrize("weight", [None, np.arange(60) // 30 * 0.3], ids=["plain", "weighted"])
@pytest.mark.parametrize("case", DIFFERENTIABLE, ids=repr)
def test_the_gradient_has_the_global_divisor(case, weight):
    arrays = case.sample(60)
    chunked = unequally(arrays)
    lazy = lazily(fld.value_and_grad, case.loss, *chunked, sample_weight=weight)
    assert flatten(lazy)[1].chunks == chunked[1].chunks
    assert_same_gradient(lazy, case.loss.value_and_grad(*arrays, sample_weight=weight))


@pytest.mark.parametrize(
    ("loss", "y", "p", "policy"),
    [
        (fl.RMSE(), [1, 2, 3, 4], [1, 2, 3, 4], "raise"),
        (fl.RMSE(), [0] * 6, [np.inf, 1, 2, 3, -np.inf, np.inf], "raise"),
        (fl.RMSE(), [0, 0, 0, 0], [np.nan, 1, 0, 3], "propagate"),
        (fl.WAPE(), [0, 0, 3, 4], [1, 2, 2, 5], "raise"),
        (fl.MAE(), [np.nan, np.nan, 3, 4], [1, 2, 2, 5], "omit"),
        (fl.MSE(), [0, 0, 0, 0], [3e38, 1, 2, 3], "raise"),
    ],
)
def test_gradients_at_the_edges(loss, y, p, policy):
    y, p = np.float32(y), np.float32(p)
    lazy = fld.value_and_grad(loss, da.from_array(y, 2), da.from_array(p, 2), nan_policy=policy)
    assert_same_gradient(lazy, loss.value_and_grad(y, p, nan_policy=policy), rtol=1e-6)


def test_subnormal_weights():
    lazy = fld.value_and_grad(fl.MSE(), da.zeros(2, chunks=1), [1, 3], sample_weight=[1e-310] * 2)
    assert_same_gradient(lazy, (5.0, np.array([1.0, 3.0])))


def test_tiny_weights_keep_a_small_gradient():
    p = np.array([1e-30, 1e5])
    lazy = fld.value_and_grad(fl.MSE(), da.zeros(2, chunks=1), p, sample_weight=[1e-304] * 2)
    assert_same_gradient(lazy, (5e9, p))


@pytest.mark.parametrize("wrap", [float, da.asarray, dask.delayed])
def test_a_scalar_third(wrap):
    y, p = sample(60)
    lazy = fld.value_and_grad(fl.GaussianNLL(), *unequally([y, p]), wrap(0.5))
    assert_same_gradient(lazy, fl.GaussianNLL().value_and_grad(y, p, 0.5))


def test_a_plain_gradient_reads_only_its_own_block():
    p = np.ones(10)
    p[9] = np.nan
    _, grad = fld.value_and_grad(fl.MAE(), da.zeros(10, chunks=5), da.from_array(p, 5))
    assert grad[:5].compute().tolist() == [0.1] * 5


def test_columns_and_empty_chunks():
    y, p = sample((200, 3))
    lazy = da.from_array(y, ((0, 150, 0, 50), 2)), da.from_array(p, 3)
    assert_same(fld.evaluate(LOSSES, *lazy, axis=0).compute(), fl.evaluate(LOSSES, y, p, axis=0))
    with pytest.raises(ValueError, match="mean of nothing"):
        fld.evaluate(MAE, da.zeros(0), da.zeros(0)).compute()


@pytest.mark.parametrize("categorical", [False, True])
def test_columns_of_one_frame(frame, categorical):
    def scores(evaluate, rows):
        rows = rows[rows.y > 2]
        groups = rows.store.astype("category") if categorical else rows.store
        return evaluate(LOSSES, rows.y, rows.p, sample_weight=rows.w, groups=groups)

    lazy = lazily(scores, fld.evaluate, dd.from_pandas(frame, 11).clear_divisions())
    assert_same(lazy.compute(), scores(fl.evaluate, frame))


@pytest.mark.parametrize("form", ["frame", "mapping", "in memory", "MultiIndex"])
def test_a_table_from_one_frame(frame, form):
    frame["day"] = pd.date_range("2024-03-30", periods=4, tz="Europe/Paris")[frame.w]

    def scores(evaluate, rows):
        groups = {
            "frame": rows[["day", "store"]],
            "mapping": {"day": rows.day, "store": rows.store},
            "in memory": frame[["day", "store"]],
            "MultiIndex": pd.MultiIndex.from_frame(frame[["day", "store"]]),
        }
        return evaluate(LOSSES, rows.y, {"b": rows.p, "a": rows.p * 2}, groups=groups[form])

    lazy = functools.partial(lazily, scores) if form in ("frame", "mapping") else scores
    got = lazy(fld.evaluate, dd.from_pandas(frame, 7)).compute()
    assert list(got)[:3] == ["day", "store", "model"]
    assert_same(got, scores(fl.evaluate, frame))


def test_an_error_gives_the_model_or_key_and_the_row(frame):
    frame.loc[137, "p"] = np.nan
    y, p = unequally([frame.y.to_numpy(), frame.p.to_numpy()])
    with pytest.raises(fl.InputError, match=r"y_pred\['b'\]\[137\] is NaN"):
        fld.evaluate(MAE, y, {"constant": 1.0, "a": y, "b": p}).compute()
    with pytest.raises(fl.InputError, match=r"\[137\] is missing.*'price'"):
        fld.evaluate(MAE, y, y, groups={"store": frame.store, "price": p}).compute()
    with pytest.raises(ValueError, match=r"200 rows and y_pred\['b'\] has 199"):
        fld.evaluate(MAE, y, {"a": y, "b": p[1:]})
    with pytest.raises(TypeError, match="one model"):
        fld.value_and_grad(fl.MAE(), y, {"a": y})


def test_a_third_that_is_reduced_from_a_series(frame):
    rows, losses = dd.from_pandas(frame, 3), {"nll": fl.GaussianNLL()}
    got = lazily(fld.evaluate, losses, rows.y, rows.p, rows.y.var()).compute()
    assert_same(got, fl.evaluate(losses, frame.y, frame.p, frame.y.var()))


def test_columns_of_parquet_files(frame, tmp_path):
    dd.from_pandas(frame, 8).to_parquet(tmp_path)
    rows = dd.read_parquet(tmp_path)
    got = lazily(fld.evaluate, LOSSES, rows.y, rows.p * 1.0, groups=rows.store).compute()
    assert_same(got, fl.evaluate(LOSSES, frame.y, frame.p, groups=frame.store))


def test_series_that_are_cut_differently(frame):
    y, p = dd.from_pandas(frame.y, 3), dd.from_pandas(frame.p, 7)
    expected = fl.evaluate(LOSSES, frame.y, frame.p)
    assert_same(lazily(fld.evaluate, LOSSES, y, p).compute(), expected)
    for other in (p.clear_divisions(), da.from_array(frame.p.to_numpy(), 70), frame.p):
        assert_same(fld.evaluate(LOSSES, y, other).compute(), expected)
    lazy = lazily(fld.value_and_grad, fl.RMSE(), y, p)
    assert_same_gradient(lazy, fl.RMSE().value_and_grad(frame.y, frame.p))


def test_chunks_of_unknown_size():
    y, p = sample(90)
    lazy_y, lazy_p, kept = da.from_array(y, 20), da.from_array(p, 20), y > 3
    lazy = lazily(fld.value_and_grad, fl.MSE(), lazy_y[lazy_y > 3], lazy_p[lazy_y > 3])
    assert_same_gradient(lazy, fl.MSE().value_and_grad(y[kept], p[kept]))
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        fld.evaluate(MAE, lazy_y[lazy_y > 3], lazy_p[lazy_y > 0]).compute()


def test_an_error_gives_the_row_in_the_whole(frame):
    frame.loc[137, "p"] = np.nan
    with pytest.raises(ValueError, match=r"y_pred\[137\] is NaN"):
        fld.evaluate(MAE, *unequally([frame.y.to_numpy(), frame.p.to_numpy()])).compute()
    with pytest.raises(ValueError, match=r"groups\[137\] is missing"):
        fld.evaluate(MAE, da.zeros(200, chunks=30), frame.y, groups=frame.p * 0).compute()
    rows = dd.from_pandas(frame, 4)
    with pytest.raises(ValueError, match=r"y_pred\[37\] is .*\n.*in chunk 2"):
        fld.evaluate(MAE, rows.y, rows.p).compute()


def test_what_does_not_pair_up(frame):
    with pytest.raises(ValueError, match="y_true has 5 rows and y_pred has 6"):
        fld.evaluate(MAE, da.zeros(5), da.zeros(6))
    reversed_rows = dd.from_pandas(frame.p[::-1], 2, sort=False)
    with pytest.raises(ValueError, match="different indexes"):
        fld.evaluate(MAE, dd.from_pandas(frame.y, 2), reversed_rows).compute()
    with pytest.raises(TypeError, match="no gradient"):
        fld.value_and_grad(fl.R2(), da.zeros(5), da.zeros(5))
    with pytest.raises(TypeError, match=r"fusedloss\.dask"):
        fl.evaluate(MAE, frame.y, frame.p, groups=da.zeros(200, dtype=int))


def test_a_task_uses_one_thread(monkeypatch, set_threads):
    set_threads(2)
    before, limits, see = fl.get_num_threads(), [], Scoring.see

    def watched(*arguments):
        limits.append(fl.get_num_threads())
        return see(*arguments)

    monkeypatch.setattr(Scoring, "see", watched)
    fld.evaluate(MAE, da.zeros(6, chunks=2), da.ones(6, chunks=2)).compute()
    assert limits == [1, 1, 1]
    assert fl.get_num_threads() == before
