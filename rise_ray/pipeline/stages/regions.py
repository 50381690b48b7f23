"""The image region of each camera that is segmented. Masks are keyed on it, and so outlive a corrected pose."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rise_ray.pipeline.stage import ResourceSpec, Stage, Task, TaskMetadata, TaskOutput
from rise_ray.recordings.manifest import Camera, Intersection
from rise_ray.storage.cache_key import CacheKey, compute_hash
from rise_ray.storage.run_directory import RunDirectory, encode_id_path

if TYPE_CHECKING:
    from rise_ray.pipeline.context import RunContext


@dataclass(frozen=True)
class RegionInput:
    intersection: Intersection
    camera: Camera
    path: str


class RegionMetadata(TaskMetadata):
    hash: str


class RegionStage(Stage[RegionInput, RegionMetadata]):
    name = "regions"
    label = "segment"
    resources = ResourceSpec("driver")
    metadata_type = RegionMetadata
    is_counted = False
    is_prunable = False

    def plan_tasks(self, context: RunContext) -> list[Task[RegionInput]]:
        tasks = []
        for intersection in context.manifest.intersections:
            views = (item for recording in intersection.recordings for item in recording.views.items())
            for camera in map(intersection.camera, sorted({camera_id for camera_id, view in views if not view.masks})):
                key = CacheKey.from_parts(
                    camera=camera.model_dump(exclude={"occluders", "private"}),
                    ground=(intersection.region, intersection.ground_z),
                )
                name = f"{self.name}/{encode_id_path(intersection.id, camera.id)}"
                path = get_region_path(context.directory, intersection.id, camera.id)
                tasks.append(Task(name, key, RegionInput(intersection, camera, path)))
        return tasks

    def create_worker(self, device: str) -> Callable[[RegionInput], TaskOutput[RegionMetadata]]:
        from rise_ray.pipeline.tasks.regions import write_region

        return write_region

    def get_region_hashes(self, context: RunContext) -> dict[tuple[str, str], str]:
        """By intersection and camera, the hash that each region has once this stage has run."""
        hashes = {}
        for status in context.inspect_stage(self):
            region_input = status.task.input
            ids = region_input.intersection.id, region_input.camera.id
            if status.state == "done" and status.marker:
                hashes[ids] = self.read_metadata(status.marker).hash
            else:
                from rise_ray.pipeline.tasks.regions import compute_region_json

                hashes[ids] = compute_hash(compute_region_json(region_input))
        return hashes


def get_region_path(directory: RunDirectory, intersection_id: str, camera_id: str) -> str:
    return directory.work(RegionStage.name, f"{encode_id_path(intersection_id, camera_id)}.json")


REGIONS = RegionStage()
