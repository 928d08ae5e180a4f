"""Counts a fit's iterations, and shows them if asked."""


class Progress:
    """`most` is the limit on the iterations for one head."""

    def __init__(self, tol: float, most: int, verbose: bool = False) -> None:
        self.tol, self.most, self.verbose = tol, most, verbose
        self.iterations = 0

    @property
    def is_spent(self) -> bool:
        return self.iterations >= self.most

    def count(self, method: str, rows: int, value: float, remaining: float) -> None:
        self.iterations += 1
        if self.verbose:
            print(
                f"{self.iterations:4}  {method:<14} {rows:>13,} rows"
                f"  objective {value:<17.10g} to gain {remaining:.1e}",
                flush=True,
            )
