"""Trains one adapter through the executor."""

import json
import logging

from rise_ray.formats.shards import Index
from rise_ray.pipeline.progress import ProgressDisplay
from rise_ray.pipeline.stage import TaskMetadata, TaskOutput
from rise_ray.pipeline.stages.adapters import TrainingInput
from rise_ray.storage import files
from rise_ray.vlm.dataset import divide
from rise_ray.vlm.job import ADAPTER_FILES, RECORD_NAME
from rise_ray.vlm.schedule import count_steps

logger = logging.getLogger(__name__)


def train_adapter(task_input: TrainingInput) -> TaskOutput[TaskMetadata]:
    job = task_input.job
    question_count = sum(sample.entry.questions for sample in divide(Index.read(job.shards), job.train)[0])
    title = f"Training {job.variant.name}"
    with ProgressDisplay(title, count_steps(question_count, job.train)) as display:

        def show_progress(message: int | str) -> None:
            if isinstance(message, str):
                logger.info("%s: %s", title, message)
            else:
                display.set_completed(message)

        failure = task_input.executor.run_training(job, task_input.cluster_settings, show_progress)
    if failure:
        logger.debug("%s failed:\n%s", title, failure.traceback)
        return TaskOutput([], TaskMetadata(), failure.cause)
    if files.exists(job.scratch):
        files.filesystem(job.scratch).rm(job.scratch, recursive=True)
    record = json.loads(files.read_bytes(files.join(job.adapter, RECORD_NAME)))
    notes = []
    if record["questions_left_out"]:
        notes.append(f"train.max_steps left out {record['questions_left_out']} of {record['questions']} questions")
    if names := record["validation_intersections"]:
        notes.append(f"the loss on {', '.join(names)}, kept out of training, is {record['validation_losses'][-1]:.3f}")
    return TaskOutput(
        [files.join(job.adapter, name) for name in (*ADAPTER_FILES, RECORD_NAME)], TaskMetadata(notes=notes)
    )
