"""The scenes on which tracking is measured, and its figures on one of them."""

from pathlib import Path

from rise_ray.formats.masks import read_masks
from rise_ray.recordings.manifest import read_manifest
from rise_ray.scoring.tracks.evaluation import evaluate_tracks
from rise_ray.simulation.scene import write_scene
from rise_ray.simulation.settings import SceneSettings
from rise_ray.tracking.recording import track_recording

SHARED = Path(__file__).resolve().parents[3] / "shared" / "tracking"
SIMULATED = {
    "corners": {"drift": 0.2},
    "masts": {"drift": 0.2, "layout": "skewed", "lanes": 3, "mount": "masts", "density": 1.5},
    "tee": {"drift": 0.2, "layout": "tee", "cameras": 3},
    "drifted": {"drift": 1, "slope": 0.015},
}


def simulate(scenes, scratch, **common):
    for seed, (name, settings) in enumerate(scenes.items(), 100):
        write_scene(SceneSettings(id=name, seed=seed, video=False, **common | settings), f"{scratch}/{name}")
    return [Path(scratch, name) for name in scenes]


def scene_folders(named, scratch):
    if named:
        return [Path(name) for name in named]
    if SHARED.is_dir():
        return [SHARED / name for name in SIMULATED]
    print(f"{SHARED} is absent, so the scenes are simulated here")
    return simulate(SIMULATED, scratch, vulnerable=0, image_size=(1920, 1080))


def tracked(folder, **options):
    site, recording = next(iter(read_manifest(f"{folder}/manifest.yaml").recordings()))
    masks = {camera: read_masks(view.masks) for camera, view in recording.views.items()}
    return track_recording(site, recording, masks, **options)


def figures(folder, tracks):
    """Of vehicles in the three-view scope, unless the name says otherwise."""
    scores = evaluate_tracks(read_manifest(f"{folder}/manifest.yaml"), tracks, f"{folder}/truth.parquet")
    three, every = scores.get("vehicles_three_view", scores["three_view"]), scores.get("vehicles", scores["all"])
    found = {name: three[name] for name in ("MOTA", "IDF1", "MOTP", "xy_m", "yaw_deg")}
    found |= {"MOTA_all": every["MOTA"], "IDF1_all": every["IDF1"]}
    return found | ({"MOTA_vulnerable": scores["vulnerable"]["MOTA"]} if "vulnerable" in scores else {})
