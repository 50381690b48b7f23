"""The demo's inputs: simulated intersections, written into the run directory."""

from collections.abc import Callable
from dataclasses import dataclass

from rise_ray.pipeline.context import RunContext
from rise_ray.pipeline.stage import Stage, Task, TaskMetadata, TaskOutput
from rise_ray.simulation.demo import get_demo_scenes
from rise_ray.simulation.settings import SceneSettings
from rise_ray.storage.cache_key import CacheKey
from rise_ray.storage.run_directory import RunDirectory


@dataclass(frozen=True)
class SceneInput:
    scene: SceneSettings
    output_directory: str


class SceneStage(Stage[SceneInput, TaskMetadata]):
    name = "scenes"
    title = "Simulating intersections"
    output_patterns = ("scenes/*",)

    def plan_tasks(self, context: RunContext) -> list[Task[SceneInput]]:
        return [
            Task(
                f"{self.name}/{scene.id}",
                CacheKey.from_parts(scene=scene),
                SceneInput(scene, context.directory.path(self.name, scene.id)),
            )
            for scene in get_demo_scenes()
        ]

    def create_worker(self, device: str) -> Callable[[SceneInput], TaskOutput[TaskMetadata]]:
        from rise_ray.pipeline.tasks.scenes import simulate_scene

        return simulate_scene

    def list_manifest_paths(self, directory: RunDirectory) -> list[str]:
        return [directory.path(self.name, scene.id, "manifest.yaml") for scene in get_demo_scenes()]


SCENES = SceneStage()
