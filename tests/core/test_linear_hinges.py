"""The interior point method's work on each row, against the equations that it solves."""

import numpy as np
import pytest

from fusedloss._engine._hinges import Hinges


@pytest.mark.parametrize("rows", [1, 3, 8, 21])
@pytest.mark.parametrize("target", [None, 0.3])
def test_a_step_solves_the_linearised_conditions(isa, rows, target):
    rng = np.random.default_rng(rows)
    level, moved = rng.choice([0, 0.2, 1], rows), rng.normal(size=rows)
    parts, slack = rng.uniform(0.5, 2, (2, 2, rows))
    hinges = Hinges(level, parts[0] - parts[1], parts, slack)
    slopes = slack[1] - level * slack.sum(axis=0)
    assert hinges.gap == pytest.approx(np.vdot(parts, slack), rel=1e-14)
    assert hinges.mass == pytest.approx(level @ slack[0] + (1 - level) @ slack[1], rel=1e-14)

    def solved(products):
        """The changes that move each residual by `moved`, and each parts * slack to `products`."""
        one, zero = np.ones(rows), np.zeros(rows)
        system = [[one, -one, zero], [slack[0], zero, -parts[0]], [zero, slack[1], parts[1]]]
        wanted = np.vstack([moved, products - parts * slack])
        changes = np.linalg.solve(np.moveaxis(system, 2, 0), wanted.T[..., None])[..., 0].T
        return changes[:2], np.array([-changes[2], changes[2]])

    of_parts, of_slack = solved(0)
    direction = hinges.direct(moved)
    if target is not None:
        of_parts, of_slack = solved(target - of_parts * of_slack)
        hinges.correct(target)
        direction = hinges.direct(moved)
    np.testing.assert_allclose(hinges.aims + hinges.weights * moved, slopes + of_slack[1])
    shares = [max((-of_parts / parts).max(), 0), (-of_slack / slack).max()]
    np.testing.assert_allclose(direction[:2], shares)

    gap = np.vdot(parts + 0.02 * of_parts, slack + 0.05 * of_slack)
    assert hinges.gap - direction.gain(0.02, 0.05) == pytest.approx(gap, rel=1e-13)
    hinges.advance(moved, 0.02, 0.05)
    assert hinges.gap == pytest.approx(gap, rel=1e-13)
    np.testing.assert_allclose(hinges.slopes, slopes + 0.05 * of_slack[1])
    np.testing.assert_allclose(hinges.residuals, parts[0] - parts[1] + 0.02 * moved)


def test_each_row_needs_a_move():
    hinges = Hinges(np.zeros(3), np.zeros(3), np.ones((2, 3)), np.ones((2, 3)))
    with pytest.raises(ValueError, match="one number"):
        hinges.direct(np.zeros(2))
