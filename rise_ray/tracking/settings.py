"""Settings of the tracker. The defaults are the same at every intersection."""

from pydantic import Field

from rise_ray.inputs import Strict


class TrackingSettings(Strict):
    voxel: float = Field(default=0.4, ge=0.2, le=0.8)
    """Voxel spacing in metres. Voxels only propose objects, so a finer grid does not give more accurate cuboids."""
    refine_rig: bool = True
    """Refines poses, time offsets and the ground from the traffic. If false, the manifest's values are used."""
    learn_occluders: bool = True
    """Estimates an occluder mask for each camera that has none in the manifest."""
    mwis_nodes: int = Field(default=10_000, ge=1)
    """Branch-and-bound node limit for one component of the MWIS. Reaching the limit is reported."""
