"""Write csrc/simd/normal_tail.hpp: Chebyshev fits for the tail of the normal distribution.

Run `python tools/fit_normal_tail.py`, then clang-format on the header.
"""

import mpmath as mp
from fit_polynomials import END, HEADER, fitted

mp.mp.dps = 150  # At the far end, z is 4e20.


def _point(u: mp.mpf) -> tuple[mp.mpf, mp.mpf, mp.mpf]:
    """t, z and M(z) = Φ(-z) exp(z²/2)."""
    t = min(max(u + 0.5, END), 1 - END)
    z = 4 * t / (1 - t)
    return t, z, mp.ncdf(-z) * mp.exp(z * z / 2)


def mills_rest(u: mp.mpf) -> mp.mpf:
    """((z + 3/4) Φ(-z) exp(z²/2) - 3/8) / t, in t - 1/2, where t = z / (z + 4)"""
    t, z, mills = _point(u)
    return ((z + 0.75) * mills - 0.375) / t


def hazard_excess(u: mp.mpf) -> mp.mpf:
    """(z + 4) (φ(z) / Φ(-z) - z), in the same"""
    _, z, mills = _point(u)
    return (z + 4) * (1 / (mills * mp.sqrt(2 * mp.pi)) - z)


def main() -> None:
    lines = [
        "// Written by tools/fit_normal_tail.py. Highest power first.",
        "#pragma once\n",
        "namespace fusedloss::coefficients {",
        *fitted(mills_rest, (-0.5, 0.5), 12, 25),
        *fitted(hazard_excess, (-0.5, 0.5), 13, 28),
        "\n}  // namespace fusedloss::coefficients\n",
    ]
    HEADER.with_name("normal_tail.hpp").write_text("\n".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
