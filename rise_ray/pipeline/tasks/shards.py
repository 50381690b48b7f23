"""Writes the dataset."""

import logging

from rise_ray.formats.shards import INDEX_NAME
from rise_ray.pipeline.stage import TaskOutput
from rise_ray.pipeline.stages.questions import QUESTIONS
from rise_ray.pipeline.stages.shards import DatasetInput, DatasetMetadata
from rise_ray.qa.card import CARD_NAME
from rise_ray.qa.dataset import write_dataset
from rise_ray.qa.review.sheets import Sheets
from rise_ray.storage import files

logger = logging.getLogger(__name__)

MAX_UNAPPLIED_LINES = 5


def write_shards(task_input: DatasetInput) -> TaskOutput[DatasetMetadata]:
    logger.info("Writing shards")
    directory = task_input.directory
    settings = task_input.settings
    partitions = [directory.work(QUESTIONS.name, name) for name in task_input.recording_names]
    index, unapplied = write_dataset(partitions, task_input.get_splits(), settings, directory)
    notes = []
    if index.quality and (count := index.quality.disagreements):
        notes.append(
            f"the Oracles disagree on {count:,} questions that nobody has checked: `rise review` shows them first"
        )
    if settings.test_questions != "all" and not index.questions("test"):
        notes.append(f"qa.test_questions is {settings.test_questions}, and no test question is: use `rise review`")
    notes += [f"not applied: {line}" for line in unapplied[:MAX_UNAPPLIED_LINES]]
    if (omitted_count := len(unapplied) - MAX_UNAPPLIED_LINES) > 0:
        notes.append(f"edits to {omitted_count:,} more questions are not applied: `rise review` lists them")
    paths = [
        files.join(directory.shards, name) for name in (INDEX_NAME, CARD_NAME, *(one.path for one in index.shards))
    ]
    metadata = DatasetMetadata(
        train_count=index.questions("train"),
        test_count=index.questions("test"),
        notes=notes,
        intersection_hashes=task_input.intersection_hashes,
    )
    return TaskOutput([*paths, *Sheets.read(directory).outputs(directory)], metadata)
