"""Simulates one of the demo's intersections."""

from rise_ray.pipeline.stage import TaskMetadata, TaskOutput
from rise_ray.pipeline.stages.scenes import SceneInput
from rise_ray.simulation.scene import write_scene
from rise_ray.storage import files


def simulate_scene(task_input: SceneInput) -> TaskOutput[TaskMetadata]:
    directory = task_input.output_directory
    write_scene(task_input.scene, directory)
    return TaskOutput([files.join(directory, name) for name in files.listing(directory)], TaskMetadata())
