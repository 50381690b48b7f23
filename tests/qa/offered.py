from pathlib import Path

from rise_ray.formats.questions import Clip


def offered_clips(folder):
    """Those of one recording's part, with more questions than will be asked."""
    return [Clip.model_validate_json(line) for line in Path(folder, "clips.jsonl").read_bytes().splitlines()]
