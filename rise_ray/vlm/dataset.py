"""Which samples are trained on, which measure the validation loss, and which questions are scored."""

from collections import Counter
from dataclasses import dataclass

from rise_ray.formats.questions import Question
from rise_ray.formats.shards import Entry, Index, Sample, Shard, Split, read_sample
from rise_ray.inputs import InputError, suggest
from rise_ray.vlm.settings import TrainSettings

ENOUGH_INTERSECTIONS = 8  # from here on, giving up the smallest costs an eighth of the questions at most
VALIDATION_SAMPLES = 64  # some thousands of questions: more would not steady the loss


@dataclass(frozen=True)
class Stored:
    """Where one sample lies."""

    shard: Shard
    entry: Entry

    def read(self, shards: str) -> Sample:
        return read_sample(shards, self.shard, self.entry)


def scored(sample: Sample) -> list[Question]:
    return [question for question in sample.clip.questions if question.format != "text"]


def samples_of(index: Index, split: Split) -> list[Stored]:
    return [Stored(shard, entry) for shard in index.of(split) for entry in shard.samples if entry.questions]


def validation_intersections(index: Index, settings: TrainSettings) -> list[str]:
    sizes = Counter[str]()
    for stored in samples_of(index, "train"):
        sizes[stored.entry.intersection] += stored.entry.questions
    allowed = sorted(sizes.keys() - set(index.intersections("test")))
    if settings.validation is None:
        return [min(allowed, key=lambda name: sizes[name])] if len(allowed) >= ENOUGH_INTERSECTIONS else []
    for name in settings.validation:
        if name not in allowed:
            fix = suggest(name, allowed) if allowed else "set it to []"
            raise InputError(f"train.validation: {name!r} is not an intersection of the training split alone: {fix}")
    if sizes and sizes.keys() <= set(settings.validation):
        raise InputError("train.validation: names every training intersection: leave one to train on")
    return sorted(set(settings.validation))


def divide(index: Index, settings: TrainSettings) -> tuple[list[Stored], list[Stored]]:
    """The samples to train on, and those to validate on."""
    names, samples = validation_intersections(index, settings), samples_of(index, "train")
    held = [stored for stored in samples if stored.entry.intersection in names]
    stride = 1 + len(held) // (VALIDATION_SAMPLES + 1)
    return [stored for stored in samples if stored.entry.intersection not in names], held[::stride]
