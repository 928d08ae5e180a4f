"""How many threads are used, and on which instruction set."""

import os
import sys

import pytest

import fusedloss as fl
from fusedloss._engine._system import cpu_quota
from processes.child import run_python

ALLOWED = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
CORES = min(ALLOWED, cpu_quota() or 128, 128)


def limit_and_threads(expected, before="", after="", **environment):
    """The reported limit, and the threads that a large call really started."""
    printed = run_python(
        f"""
        from processes.work import large_call, thread_count
        {before}
        import fusedloss as fl
        {after}
        assert large_call() == {expected!r}
        print(fl.get_num_threads(), thread_count())
        """,
        **environment,
    )
    return tuple(map(int, printed.split()))


@pytest.mark.linux
class TestThreads:
    def test_the_default_is_every_usable_core(self, expected):
        limit, threads = limit_and_threads(expected)
        assert limit == CORES
        assert min(CORES, 2) <= threads <= CORES

    @pytest.mark.parametrize("when", ["before", "after"])
    def test_affinity(self, expected, when):
        pin = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
        assert limit_and_threads(expected, **{when: pin}) == (1, 1)

    def test_a_quota(self, expected):
        quota = "fl._runtime.cpu_quota = lambda: 1; fl._runtime.configure()"
        assert limit_and_threads(expected, after=quota) == (1, 1)

    def test_omp_num_threads(self, expected):
        assert limit_and_threads(expected, OMP_NUM_THREADS="1") == (1, 1)
        assert limit_and_threads(expected, OMP_NUM_THREADS="1,2") == (1, 1)
        for setting in "1000", "0", "1x", "":
            assert limit_and_threads(expected, OMP_NUM_THREADS=setting)[0] == CORES

    def test_set_num_threads_overrides_the_default(self, expected):
        found = limit_and_threads(expected, after="fl.set_num_threads(3)", OMP_NUM_THREADS="1")
        assert found == (3, 3)

    def test_omp_thread_limit(self, expected):
        found = limit_and_threads(expected, after="fl.set_num_threads(4)", OMP_THREAD_LIMIT="1")
        assert found == (1, 1)

    @pytest.mark.usefixtures("openmp")
    def test_a_team_smaller_than_asked_for(self, expected):
        found = limit_and_threads(
            expected, after="fl.set_num_threads(4)", OMP_MAX_ACTIVE_LEVELS="0"
        )
        assert found == (4, 1)

    def test_threadpoolctl(self, expected):
        run_python(f"""
            import fusedloss as fl
            from threadpoolctl import threadpool_limits
            from processes.work import large_call, thread_count

            with threadpool_limits(1):
                assert large_call() == {expected!r}
                assert (fl.get_num_threads(), thread_count()) == (1, 1)
            assert fl.get_num_threads() == {CORES}
            with threadpool_limits(1, "blas"):
                assert fl.get_num_threads() == {CORES}
            with threadpool_limits(1, "openmp"):
                assert fl.get_num_threads() == 1
        """)

    def test_threadpoolctl_is_optional(self, expected):
        found = limit_and_threads(expected, before="sys.modules['threadpoolctl'] = None")
        assert found[0] == CORES

    def test_none_restores_the_default(self, set_threads):
        default = fl.get_num_threads()
        set_threads(default + 1)
        assert fl.get_num_threads() == fl.info()["threads"] == default + 1
        set_threads(None)
        assert fl.get_num_threads() == default


@pytest.mark.parametrize("count", [0, -1, True, 1.5, "2"])
def test_bad_thread_counts(count, set_threads):
    before = fl.get_num_threads()
    with pytest.raises(ValueError if isinstance(count, int) else TypeError):
        set_threads(count)
    assert fl.get_num_threads() == before


@pytest.mark.parametrize("name", ["", *fl.info()["isas"]])
def test_fusedloss_isa(name):
    printed = run_python("import fusedloss; print(fusedloss.info()['isa'])", FUSEDLOSS_ISA=name)
    assert printed == (name or fl.info()["isas"][0])


def test_an_unknown_isa_lists_the_known_ones():
    with pytest.raises(AssertionError, match=f"FUSEDLOSS_ISA is 'mmx'.*{fl.info()['isas'][-1]}"):
        run_python("import fusedloss", FUSEDLOSS_ISA="mmx")
