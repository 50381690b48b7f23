"""Which questions each optimiser step takes. It depends on the index and the settings, and not on the workers."""

import heapq
import math
import random
from collections.abc import Iterator, Sequence
from itertools import chain, count, islice

from rise_ray.vlm.settings import TrainSettings

Portion = list[tuple[int, int]]
"""Questions as (sample, question) numbers. They are of one sample, but for those made of samples' remainders."""
Step = list[Portion]


def count_steps(questions: int, settings: TrainSettings) -> int:
    steps = settings.epochs * math.ceil(questions / settings.batch_questions)
    return min(steps, settings.max_steps or steps)


def schedule(sizes: Sequence[int], settings: TrainSettings) -> Iterator[Step]:
    """Every step of the run, for samples with these numbers of questions. Only an epoch's last step can be short."""
    lanes = _lanes(sizes, settings.clips_per_step)
    epochs = (_epoch(sizes, lanes, settings, random.Random(f"{settings.seed} {epoch}")) for epoch in count())
    return islice(chain.from_iterable(epochs), count_steps(sum(sizes), settings))


def share(step: Step, rank: int, workers: int) -> dict[int, list[int]]:
    """One worker's questions, by sample. Portions are cut only where there are more workers than portions."""
    cuts = math.ceil(workers / len(step))
    parts = [portion[cut::cuts] for portion in step for cut in range(cuts)]
    questions: dict[int, list[int]] = {}
    for sample, question in chain.from_iterable(parts[rank::workers]):
        questions.setdefault(sample, []).append(question)
    return questions


def _lanes(sizes: Sequence[int], number: int) -> list[list[int]]:
    """Samples dealt into lanes of nearly equal size. A step draws on each, so a worker meets the same samples again."""
    lanes: list[list[int]] = [[] for _ in range(number)]
    loads = [(0, lane) for lane in range(number)]
    for sample in sorted(range(len(sizes)), key=lambda sample: -sizes[sample]):
        load, lane = loads[0]
        lanes[lane].append(sample)
        heapq.heapreplace(loads, (load + sizes[sample], lane))
    return lanes


def _epoch(sizes: Sequence[int], lanes: list[list[int]], settings: TrainSettings, chance: random.Random) -> list[Step]:
    size = settings.batch_questions // settings.clips_per_step
    queue: list[tuple[float, int, Portion]] = []
    last: Portion = []
    for lane, samples in enumerate(lanes):
        portions: list[Portion] = []
        remainders: Portion = []
        for sample in chance.sample(samples, len(samples)):
            questions = [(sample, question) for question in chance.sample(range(sizes[sample]), sizes[sample])]
            portions += _whole_portions(questions, size, remainders)
        portions += _whole_portions(remainders, size, last)
        chance.shuffle(portions)
        queue += [((place + 0.5) / len(portions), lane, portion) for place, portion in enumerate(portions)]
    ordered = [(lane, portion) for _, lane, portion in sorted(queue)]
    ordered += [(len(lanes), portion) for portion in _chunks(last, size)]
    return [[portion for _, portion in sorted(step)] for step in _chunks(ordered, settings.clips_per_step)]


def _whole_portions(questions: Portion, size: int, rest: Portion) -> list[Portion]:
    """What does not fill a portion is added to `rest`."""
    whole = len(questions) - len(questions) % size
    rest += questions[whole:]
    return _chunks(questions[:whole], size)


def _chunks[Item](items: list[Item], size: int) -> list[list[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
