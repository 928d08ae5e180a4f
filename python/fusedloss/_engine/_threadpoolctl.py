"""Importing this lets threadpoolctl limit the pool, as it would limit OpenMP."""

from threadpoolctl import LibController, register


class PoolController(LibController):  # type: ignore[misc]
    user_api = "openmp"
    internal_api = "fusedloss"
    filename_prefixes = ("_core.",)
    check_symbols = ("fusedloss_get_num_threads",)

    def get_num_threads(self) -> int:
        return int(self.dynlib.fusedloss_get_num_threads())

    def set_num_threads(self, num_threads: int) -> None:
        self.dynlib.fusedloss_set_num_threads(num_threads)

    def get_version(self) -> None:
        return None


register(PoolController)
