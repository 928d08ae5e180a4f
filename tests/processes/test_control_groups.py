"""A container's limits are found wherever its control groups are mounted."""

import pytest

from fusedloss._engine._system import cpu_quota, spare_memory

pytestmark = pytest.mark.linux

V2 = "/ v2 - cgroup2 cgroup2 rw"
V1 = "/ v1 - cgroup cgroup rw,cpu,cpuacct"


def v1_quota(folder, allowed):
    return {f"{folder}/cpu.cfs_quota_us": f"{allowed}\n", f"{folder}/cpu.cfs_period_us": "100\n"}


@pytest.fixture
def system(tmp_path):
    """Lays out a /proc. A mount is written as its top group, its folder and its filesystem."""

    def system(groups, mounts, files):
        lines = []
        for mount in ["/ root - ext4  rw", *mounts]:
            top, folder, filesystem = mount.split(" ", 2)
            lines.append(f"36 27 0:32 {top} {tmp_path}/{folder} rw shared:4 {filesystem}")
        listings = {"self/cgroup": groups, "self/mountinfo": lines}
        files = files | {k: "".join(f"{line}\n" for line in v) for k, v in listings.items()}
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path

    return system


@pytest.mark.parametrize(
    ("groups", "mounts", "files", "cores"),
    [
        (["0::/"], [V2], {"v2/cpu.max": "200000 100000\n"}, 2),
        (["0::/"], [V2], {"v2/cpu.max": "150000 100000\n"}, 2),
        (["0::/"], [V2], {"v2/cpu.max": "10000 100000\n"}, 1),
        (["0::/"], [V2], {"v2/cpu.max": "max 100000\n"}, None),
        (["0::/"], [V2], {}, None),
        (["0::/"], [], {}, None),
        (["0::/a/b"], [V2], {"v2/a/b/cpu.max": "800 100", "v2/a/cpu.max": "300 100"}, 3),
        (["0::/a/b"], [V2], {"v2/a/b/cpu.max": "100 100", "v2/a/cpu.max": "300 100"}, 1),
        (["0::/a:b"], [V2], {"v2/a:b/cpu.max": "400 100", "v2/other/cpu.max": "100 100"}, 4),
        (["0::/"], [r"/ my\040v2 - cgroup2 none rw"], {"my v2/cpu.max": "200 100"}, 2),
        # The process is outside all that the mount shows.
        (["0::/../other"], [V2], {"v2/cpu.max": "100 100"}, None),
        (["0::/b"], ["/a v2 - cgroup2 cgroup2 rw"], {"v2/cpu.max": "100 100"}, None),
        (["4:cpuacct,cpu:/"], [V1], v1_quota("v1", 250), 3),
        (["4:cpu,cpuacct:/"], [V1], v1_quota("v1", -1), None),
        (["4:cpu,cpuacct:/a", "0::/"], [V2, V1], v1_quota("v1/a", 200), 2),
        (["3:cpuset:/", "4:cpu:/"], ["/ v1 - cgroup cgroup rw,cpuset"], v1_quota("v1", 1), None),
        # A container sees its own group at the top, and its process under the host's name.
        (
            ["5:memory:/b", "4:cpu,cpuacct:/docker/1"],
            [f"/docker/1{V1[1:]}"],
            v1_quota("v1", 400),
            4,
        ),
        (["4:cpu,cpuacct:/docker/1/job"], [f"/docker/1{V1[1:]}"], v1_quota("v1/job", 200), 2),
    ],
)
def test_cpu_quota(system, groups, mounts, files, cores):
    assert cpu_quota(system(groups, mounts, files)) == cores


@pytest.mark.parametrize(
    ("files", "spare"),
    [
        ({}, 10_240),
        ({"v2/memory.max": "max\n"}, 10_240),
        ({"v2/memory.max": "900\n", "v2/memory.stat": "anon_thp 7\nanon 200\nfile 600\n"}, 700),
        ({"v1/memory.limit_in_bytes": "900\n", "v1/memory.stat": "rss 1\ntotal_rss 300\n"}, 600),
    ],
)
def test_spare_memory(system, files, spare):
    files = files | {"meminfo": "MemTotal:  99 kB\nMemAvailable:   10 kB\n"}
    mounts = [V2, "/ v1 - cgroup cgroup rw,memory"]
    assert spare_memory(system(["4:memory:/", "0::/"], mounts, files)) == spare


def test_a_system_that_says_nothing(tmp_path):
    assert (cpu_quota(tmp_path), spare_memory(tmp_path)) == (None, None)
