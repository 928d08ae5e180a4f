"""Makes a size that doesn't fit in memory an error."""

import contextlib
from collections.abc import Iterator

from fusedloss._engine import _system


@contextlib.contextmanager
def within_spare_memory() -> Iterator[None]:
    """Linux grants more than it has, and kills whoever uses it. This has it refuse instead."""
    held, spare = _system.data_bytes(), _system.spare_memory()
    if held is None or spare is None:
        yield
        return
    import resource  # Windows has none.

    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    limit = held + spare - spare // 16  # The kernel needs some, for page tables.
    if soft == resource.RLIM_INFINITY or limit < soft:
        resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))
