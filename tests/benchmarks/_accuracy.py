"""Does tuning help at junctions that the model has never seen? Real SmolVLM-256M, in about an hour of one core.

    .venv/bin/python tests/benchmarks/_accuracy.py runs/accuracy

It simulates 60 junctions to train on and 12 to hold out, and runs every stage on them. A run that is stopped goes on
where it was. An hour shows the model some 5,000 questions, too few for every type, so it is asked seven types.
"""

import json
import sys
from pathlib import Path

from rise_ray import api
from rise_ray.config import change, load_settings
from rise_ray.simulation.scene import write_scene
from rise_ray.simulation.settings import SceneSettings

SEEDS, HELD_OUT = range(72), range(36, 48)
LAYOUTS = ("crossroads", "tee", "skewed", "wye")
CHOICES = ["road_user_kind", "distance", "traffic_density", "heading"]
OTHERS = ["stop_lines", "signal_heads", "interacting_pairs"]
RECIPE = {"rank": 16, "alpha": 32, "learning_rate": 6e-4, "spell_choices": True}
SETTINGS = {
    # No limit on a sample's questions, since its frames cost as much as 20 of them.
    "qa": {"types": CHOICES + OTHERS, "min_clips": 1, "questions_per_sample": 3000},
    "train": RECIPE | {"batch_questions": 16, "clips_per_step": 1, "epochs": 1, "max_steps": None},
    "predict": {"max_tokens": 80},
    "report": {"overlay_seconds": 1},
    "cluster": {"cpus": 1},
}


def manifest(folder, seed):
    """One moment, from three cameras that no other junction has."""
    split, path = "test" if seed in HELD_OUT else "train", folder / str(seed) / "manifest.yaml"
    site = {"id": f"{split}-{seed}", "split": split, "seed": seed, "layout": LAYOUTS[seed % 4], "lanes": 1 + seed % 3}
    footage = {"seconds": 6, "fps": 5, "cameras": 3, "image_size": (960, 540), "faults": 0.5}
    if not path.exists():
        write_scene(SceneSettings(density=2, vulnerable=2, **site, **footage), path.parent)
    return path


def main(folder):
    manifests = [manifest(folder / "scenes", seed) for seed in SEEDS]
    print(api.run(manifests, folder / "run", change(load_settings("cpu"), SETTINGS, __file__)))
    benchmark = json.loads((folder / "run/reports/scores.json").read_text())["benchmark"]
    rows = {row["name"]: row["scores"] for row in benchmark["models"] + benchmark["references"]}
    figures = {
        "choice": {name: scores["choice"] for name, scores in rows.items() if "choice" in scores},
        "unparsed": {row["name"]: row["scores"]["unparsed"]["value"] for row in benchmark["models"]},
        "differences": {
            f"{pair['first']} less {pair['second']}": pair["difference"]["choice"]
            for pair in benchmark["differences"]
            if "choice" in pair["difference"]
        },
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
