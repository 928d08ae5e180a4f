"""Write csrc/simd/coefficients.hpp: Chebyshev fits for the math primitives.

Run `python tools/fit_polynomials.py`, then clang-format on the header.
"""

from collections.abc import Callable
from pathlib import Path

import mpmath as mp

mp.mp.dps = 90
HEADER = Path(__file__).parents[1] / "csrc" / "simd" / "coefficients.hpp"
HALF_LOG_2 = mp.log(2) / 2
ROOT_2 = mp.sqrt(2)
END = mp.mpf(1e-20)  # Steps inside an interval whose end is 0/0.


def exp_tail(r: mp.mpf) -> mp.mpf:
    """(exp r - 1 - r) / r²"""
    return mp.hyp1f1(1, 3, r) / 2


def exp_step_tail(r: mp.mpf) -> mp.mpf:
    """The same, between the entries of a table"""
    return exp_tail(r)


def log_tail(f: mp.mpf) -> mp.mpf:
    """(log(1 + f) - f) / f²"""
    return -mp.hyp2f1(1, 2, 3, -f) / 2


def atanh_tail(z: mp.mpf) -> mp.mpf:
    """2 (atanh s - s) / s³, in z = s²"""
    return 2 * mp.hyp2f1(1, 1.5, 2.5, z) / 3


def erf_core(z: mp.mpf) -> mp.mpf:
    """erf(x) / x, in z = x²"""
    return 2 / mp.sqrt(mp.pi) * mp.hyp1f1(0.5, 1.5, -z)


def erfc_scaled(t: mp.mpf) -> mp.mpf:
    """erfc(x) exp(x²), in t = (x - 2) / (x + 2)"""
    x = 2 * (1 + t) / (1 - t)
    return mp.erfc(x) * mp.exp(x * x)


def log_factorial_core(t: mp.mpf) -> mp.mpf:
    """log Γ(1 + f) / (f (f - 1)), in t = f - 1/2"""
    t = min(max(t, END - 0.5), 0.5 - END)
    return mp.loggamma(1.5 + t) / (t * t - 0.25)


def stirling_tail(z: mp.mpf) -> mp.mpf:
    """y times the error of Stirling's formula for log y!, in z = 1 / y²"""
    y = 1 / mp.sqrt(max(z, END))
    return y * (mp.loggamma(y + 1) - (y + 0.5) * mp.log(y) + y - mp.log(2 * mp.pi) / 2)


def stirling_near_tail(z: mp.mpf) -> mp.mpf:
    """The same, from y = 4 on"""
    return stirling_tail(z)


def stirling_slope(z: mp.mpf) -> mp.mpf:
    """That error's derivative by 1 / y"""
    y = 1 / mp.sqrt(max(z, END))
    return y * y * (mp.log(y) - mp.digamma(y)) - y / 2


def stirling_bend(z: mp.mpf) -> mp.mpf:
    """y times its second derivative by 1 / y"""
    y = 1 / mp.sqrt(max(z, END))
    return y**5 * mp.psi(1, y) - y**4 - y**3 / 2 - 2 * y * y * stirling_slope(z)


def atanh_far_tail(z: mp.mpf) -> mp.mpf:
    """2 (atanh s - s) / s³, in z = s², up to s = 1/3"""
    return atanh_tail(z)


# The function, its interval, and the number of terms in float32 and float64.
FITS: list[tuple[Callable[[mp.mpf], mp.mpf], tuple[float, float], int | None, int | None]] = [
    (exp_tail, (-HALF_LOG_2, HALF_LOG_2), 5, 11),
    (exp_step_tail, (-HALF_LOG_2 / 16, HALF_LOG_2 / 16), 2, 5),
    (log_tail, (1 / ROOT_2 - 1, ROOT_2 - 1), 9, None),
    (atanh_tail, (0, (3 - 2 * ROOT_2) ** 2), None, 7),
    (erf_core, (0, 1), 7, 12),
    (erfc_scaled, (-1 / 3, 0.5), 8, 16),
    (log_factorial_core, (-0.5, 0.5), 10, 22),
    (stirling_tail, (0, 1 / 64), 2, 6),
    (stirling_near_tail, (0, 1 / 16), 3, None),
    (stirling_slope, (0, 1 / 16), 4, None),
    (stirling_slope, (0, 1 / 64), None, 7),
    (stirling_bend, (0, 1 / 16), 4, None),
    (stirling_bend, (0, 1 / 64), None, 7),
    (atanh_far_tail, (0, 1 / 9), 5, 11),
]


def fitted(
    function: Callable[[mp.mpf], mp.mpf], interval: tuple[float, float], *counts: int | None
) -> list[str]:
    """The lines that define a function's coefficients in float32 and float64."""
    lines = []
    lines.append(f"\n// {function.__doc__}")
    for bits, count in zip((32, 64), counts, strict=True):
        if count:
            terms, error = mp.chebyfit(function, interval, count, error=True)
            listed = ", ".join(repr(float(term)) for term in terms)
            lines.append(f"// Fitted within {float(error):.1e}.")
            lines.append(f"constexpr double {function.__name__}{bits}[] = {{{listed}}};")
    return lines


def main() -> None:
    lines = [
        "// Written by tools/fit_polynomials.py. Highest power first.",
        "#pragma once\n",
        "namespace fusedloss::coefficients {",
    ]
    for function, interval, *counts in FITS:
        lines += fitted(function, interval, *counts)
    steps = ", ".join(repr(float(2 ** (mp.mpf(step) / 16))) for step in range(16))
    lines.append("\n// The powers of the sixteenth root of 2.")
    lines.append(f"template <class T>\nconstexpr T exp_steps[] = {{{steps}}};")
    lines.append("\n}  // namespace fusedloss::coefficients\n")
    HEADER.write_text("\n".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
