"""A loss is a value: immutable, hashable, picklable, and checked once."""

import copy
import math
import pickle
from pathlib import Path

import numpy as np
import pytest

import fusedloss as fl
from core.checks import each
from table import EVERY_CASE

# Each holds {repr: loss} as one release wrote it. Add files; never rewrite one.
SAVED = sorted(Path(__file__).with_name("pickles").glob("*.pickle"))


def rebuild(text):
    return eval(text, dict(vars(fl)))


@each(EVERY_CASE)
def test_copies_are_equal_and_work(case):
    loss, arrays = case.loss, case.sample(9)
    pickled = [pickle.loads(pickle.dumps(loss, protocol)) for protocol in (2, 5)]
    for twin in (*pickled, copy.copy(loss), copy.deepcopy(loss), rebuild(repr(loss))):
        assert twin == loss
        assert hash(twin) == hash(loss)
        assert twin(*arrays) == loss(*arrays)


def test_different_losses_differ():
    assert len({case.loss for case in EVERY_CASE}) == len(EVERY_CASE)
    assert fl.Pinball(0.5) != fl.Pinball([0.5])


def test_parameters_are_plain_values():
    assert repr(fl.Huber(np.float32(2))) == repr(fl.Huber(2)) == "Huber(delta=2.0)"
    levels = [0.25, 0.5]
    loss = fl.Pinball(levels)
    levels.append(0.75)
    assert loss.tau == (0.25, 0.5)
    assert loss == fl.Pinball(np.array([0.25, 0.5]))


@each(EVERY_CASE)
def test_immutable(case):
    for name in (*case.loss.__match_args__, "other"):
        with pytest.raises(AttributeError):
            setattr(case.loss, name, 1.0)


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_saved_pickles_still_open(path):
    samples = {case.loss: case.sample(9) for case in EVERY_CASE}
    for text, loss in pickle.loads(path.read_bytes()).items():
        assert loss == rebuild(text)
        assert loss(*samples[loss]) == rebuild(text)(*samples[loss])


def test_every_loss_has_a_saved_pickle():
    saved = {type(loss) for path in SAVED for loss in pickle.loads(path.read_bytes()).values()}
    assert saved == {type(case.loss) for case in EVERY_CASE}


@pytest.mark.parametrize(
    ("kind", "name", "values"),
    [
        (fl.MAPE, "eps", [0, -1, math.inf]),
        (fl.Huber, "delta", [0, -1]),
        (fl.SmoothL1, "beta", [-1, math.inf]),
        (fl.PseudoHuber, "delta", [0, -1]),
        (fl.EpsilonInsensitive, "epsilon", [-1]),
        (fl.Fair, "c", [0, -1]),
        (fl.Cauchy, "c", [0, -1]),
        (fl.Tukey, "c", [0, -1]),
        (fl.Pinball, "tau", [0, 1, [], [0.5, 1], [[0.5]]]),
        (fl.Pinball, "crossing_penalty", [-1, math.inf]),
        (fl.Expectile, "tau", [0, 1, []]),
        (fl.Poisson, "link", ["exp"]),
        (fl.Tweedie, "power", [0.5, 1e-9, math.inf]),
        (fl.Tweedie, "link", ["exp"]),
        (fl.GaussianNLL, "link", ["exp"]),
        (fl.LaplaceNLL, "link", ["exp"]),
        (fl.GaussianCRPS, "link", ["exp"]),
        (fl.StudentTNLL, "df", [0, -1]),
    ],
)
def test_bad_parameters(kind, name, values):
    for value in (*values, math.nan):
        with pytest.raises(ValueError, match=name):
            kind(**{name: value})
