"""Generates one recording's candidate questions."""

from rise_ray.formats.rigs import Rig
from rise_ray.formats.tracks import Observations, Tracks
from rise_ray.pipeline.stage import TaskOutput
from rise_ray.pipeline.stages.questions import QUESTIONS, QuestionInput, QuestionMetadata
from rise_ray.qa.build import build_recording
from rise_ray.qa.footage import Footage


def write_recording_questions(task_input: QuestionInput) -> TaskOutput[QuestionMetadata]:
    recording = task_input.recording
    directory = recording.directory
    settings = recording.settings.qa
    mask_paths = {camera: directory.masks(*recording.ids, camera) for camera in recording.recording.views}
    output_directory = directory.work(recording.get_task_name(QUESTIONS.name))
    partition = build_recording(
        Footage(recording.intersection, recording.recording, recording.open_timeline(), mask_paths, settings.blur),
        Tracks.read(directory.tracks(*recording.ids)),
        Observations.read(directory.observations(*recording.ids)),
        Rig.read(directory.rig(*recording.ids)) if recording.is_calibrated else None,
        settings,
        output_directory,
        directory.work("replies"),
        task_input.reviewed_starts,
    )
    clips = sorted({*task_input.reviewed_starts, *(clip.start for clip in partition.moments)})
    metadata = QuestionMetadata(notes=partition.notes, layout=partition.layout, clips=clips)
    return TaskOutput(partition.outputs(output_directory), metadata)
