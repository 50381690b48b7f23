from collections import Counter
from itertools import chain

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from rise_ray.vlm.schedule import count_steps, schedule, share
from rise_ray.vlm.settings import TrainSettings


@given(st.lists(st.integers(1, 70), min_size=1, max_size=12), st.integers(1, 5), st.integers(1, 9), st.integers(1, 11))
def test_each_question_comes_once_an_epoch_in_full_batches(sizes, clips, portion, workers):
    settings = TrainSettings(batch_questions=clips * portion, clips_per_step=clips, epochs=2)
    steps = [
        [(s, q) for rank in range(workers) for s, numbers in share(step, rank, workers).items() for q in numbers]
        for step in schedule(sizes, settings)
    ]
    assert len(steps) == count_steps(sum(sizes), settings)
    for epoch in (steps[: len(steps) // 2], steps[len(steps) // 2 :]):
        assert sorted(chain(*epoch)) == [(s, q) for s, size in enumerate(sizes) for q in range(size)]
        assert {len(step) for step in epoch[:-1]} <= {settings.batch_questions}


def test_a_step_has_about_four_clips_and_a_worker_keeps_to_its_own():
    steps = list(schedule([60] * 40, TrainSettings()))
    clips = Counter(len(share(step, 0, 1)) for step in steps)
    assert min(clips) == 4
    assert sum(size * number for size, number in clips.items()) / len(steps) < 4.5
    assert [len({sample for step in steps for sample in share(step, rank, 4)}) for rank in range(4)] == [10] * 4


def test_more_workers_than_clips_all_have_work():
    step = next(schedule([64] * 4, TrainSettings()))
    assert [sum(map(len, share(step, rank, 8).values())) for rank in range(8)] == [4] * 8


def test_the_order_changes_with_the_seed_and_the_epoch():
    first, second = (list(schedule([16] * 8, TrainSettings(seed=seed))) for seed in (0, 1))
    assert first == list(schedule([16] * 8, TrainSettings()))
    assert first != second
    assert first[:4] != first[4:8]


def test_clips_must_divide_the_batch():
    with pytest.raises(ValidationError, match=r"clips_per_step \(4\) must divide batch_questions \(6\)"):
        TrainSettings(batch_questions=6)
