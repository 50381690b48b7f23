import subprocess
import sys

PLANNING_MODULES = (
    "settings",
    "features.voxel_bounds",
    "association",
    "calibration",
    "fitting",
    "stitching",
)


def test_planning_modules_load_no_heavy_library():
    imports = ", ".join(f"rise_ray.tracking.{name}" for name in PLANNING_MODULES)
    script = f"import sys, {imports}; print(*sys.modules)"
    loaded_modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "rise_ray.tracking.features.voxel_bounds" in loaded_modules
    assert not loaded_modules & {"numba", "scipy", "cv2", "torch", "ray"}
