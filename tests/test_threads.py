import threading
import time
from concurrent.futures import CancelledError

import pytest
from threadpoolctl import threadpool_limits

from graphbert_cli import progress, threads
from graphbert_cli.threads import in_turn, meanwhile, thread_count, using_threads


@pytest.mark.parametrize("threads", [1, 3])
def test_results_come_in_order_and_no_thread_starts_more(threads):
    def work(number):
        time.sleep(number % 3 / 1000)
        return number, thread_count()

    with using_threads(threads):
        assert list(in_turn(work, range(30))) == [(number, 1) for number in range(30)]


def test_work_does_not_run_far_ahead_or_on_after_a_failure():
    begun = []

    def work(number):
        begun.append(number)
        return 1 / (number - 3)

    with using_threads(2), pytest.raises(ZeroDivisionError):
        list(in_turn(work, range(1000)))
    assert len(begun) < 10


@pytest.mark.parametrize("threads", [1, 2])
def test_work_beside_a_block_is_done_once_and_is_heard(threads):
    with using_threads(threads), progress.collecting_warnings():
        calls = []
        with meanwhile(lambda: calls.append(progress.warn("beside")) or 7) as result:
            assert (result(), result()) == (7, 7)
        with meanwhile(lambda: calls.append(None)):
            pass
        assert (len(calls), progress.warnings_so_far()) == (2, ["beside"])


def test_work_beside_a_block_gets_its_thread_once_it_is_waited_for():
    looked, counts = threading.Event(), []

    def work():
        counts.append(thread_count())
        looked.set()
        deadline = time.monotonic() + 30
        while thread_count() < 3 and time.monotonic() < deadline:
            time.sleep(0.001)
        counts.append(thread_count())

    with using_threads(3), meanwhile(work):
        looked.wait()
    assert counts == [2, 3]


def test_ctrl_c_stops_the_work_beside_at_its_next_step():
    begun, endings = threading.Event(), []

    def work():
        with pytest.raises(CancelledError), progress.track("Long work") as advance:
            for _ in range(30_000):
                begun.set()
                time.sleep(0.001)
                advance()
        endings.append("stopped")

    with using_threads(2), pytest.raises(KeyboardInterrupt), meanwhile(work):
        begun.wait()
        raise KeyboardInterrupt
    assert endings == ["stopped"]


def test_blas_has_one_thread_while_pools_overlap_and_gets_its_own_back():
    def counts():
        return {library["num_threads"] for library in threads._blas().info()}

    with threadpool_limits(2, "blas"), using_threads(2):
        first, second = (in_turn(lambda _: counts(), range(9)) for _ in range(2))
        assert next(first) == next(second) == {1}
        first.close()
        assert list(second) == [{1}] * 8
        assert counts() == {2}


def test_a_pool_that_was_left_halfway_ends_with_the_command():
    before = threading.active_count()
    with using_threads(2), threads.closing_pools():
        left = in_turn(abs, range(99))
        assert next(left) == 0 and threading.active_count() > before
    assert threading.active_count() == before
