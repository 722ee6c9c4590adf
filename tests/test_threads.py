"""Batches of rows that two threads share."""

import threading

import pytest

import fabopt
from fabopt.jit import threads
from fabopt.jit.threads import in_parts, on_two_threads


@pytest.mark.parametrize("rows", [0, 1, 2, 7, 1_000])
@pytest.mark.parametrize("work", [0, 2_500, 1e9])
def test_each_row_is_taken_once_and_the_results_keep_their_order(rows, work):
    parts = in_parts(lambda some: list(range(rows)[some]), rows, work)
    assert [row for part in parts for row in part] == list(range(rows))


def test_two_parts_run_at_once_and_an_error_in_the_second_thread_is_raised():
    both, caller = threading.Barrier(2, timeout=60), threading.current_thread()
    before = threading.active_count()

    def run(part):
        if part:
            both.wait()
        if threading.current_thread() is not caller:
            raise MemoryError

    with pytest.raises(MemoryError):
        on_two_threads(run, [1, 2], 0)
    assert threading.active_count() == before


def test_a_solution_is_the_same_however_its_batches_are_cut(monkeypatch):
    instance = fabopt.load("instances/colo-2k.json")
    solutions = []
    for part_work in (1, 1e18):
        monkeypatch.setattr(threads, "PART_WORK", part_work)
        solutions.append(fabopt.solve(instance).model_dump(exclude={"search"}))
    assert solutions[0] == solutions[1]
