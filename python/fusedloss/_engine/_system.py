"""What Linux says of this process and its limits. Another system says nothing."""

import math
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

_PROC = Path("/proc")
_FORKED_WITHOUT_EXEC = 0x40


def cpu_quota(proc: Path = _PROC) -> int | None:
    """The cores that the tightest control group around this process allows, rounded up."""
    quotas = []
    for group in _control_groups("cpu", proc):
        files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        match " ".join(_read(group / name) for name in files).split():
            case [allowed, period] if allowed.isdigit():
                quotas.append(math.ceil(int(allowed) / int(period)))
    return min(quotas, default=None)


def spare_memory(proc: Path = _PROC) -> int | None:
    """The further bytes that this process can fill before the system swaps, or kills it."""
    spare = [_bytes(proc / "meminfo", "MemAvailable")]
    for group in _control_groups("memory", proc):
        limit = (_read(group / "memory.max") or _read(group / "memory.limit_in_bytes")).strip()
        if limit.isdigit():
            spare.append(int(limit) - (_bytes(group / "memory.stat", "anon|total_rss") or 0))
    return min((each for each in spare if each is not None), default=None)


def data_bytes() -> int | None:
    """What this process holds against RLIMIT_DATA."""
    return _bytes(_PROC / "self/status", "VmData")


def was_forked() -> bool:
    """Whether this process is a fork of another, with no new program started since."""
    # The flags are field 9. Field 2 is the command, in parentheses, and may hold anything.
    fields = _read(_PROC / "self/stat").rpartition(")")[2].split()
    return bool(fields) and bool(int(fields[6]) & _FORKED_WITHOUT_EXEC)


def _control_groups(controller: str, proc: Path) -> Iterator[Path]:
    """The folders of this process's groups that may have the controller, and of those above."""
    own = {}
    for line in _read(proc / "self/cgroup").split("\n")[:-1]:
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = Path(group)
    for line in _read(proc / "self/mountinfo").split("\n")[:-1]:
        mount, _, filesystem = line.partition(" - ")
        kind, *_, options = filesystem.split(" ")
        if kind not in own or (kind == "cgroup" and controller not in options.split(",")):
            continue
        # A mount shows the hierarchy from some group down: in a container, often from its own.
        top, folder = (Path(_unescaped(field)) for field in mount.split(" ")[3:5])
        if own[kind].is_relative_to(top) and ".." not in own[kind].relative_to(top).parts:
            below = own[kind].relative_to(top)
            yield from (folder / each for each in (below, *below.parents))


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field)


def _bytes(path: Path, name: str) -> int | None:
    found = re.search(rf"^(?:{name}):?\s+(\d+)( kB)?$", _read(path), re.MULTILINE)
    return int(found[1]) * (1024 if found[2] else 1) if found else None


def _read(path: Path) -> str:
    if sys.platform != "linux":  # Wine shows the host's files, which speak of another process.
        return ""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
