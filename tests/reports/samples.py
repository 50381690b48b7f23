"""Small shards with a question of every format."""

import io

import PIL.Image

from rise_ray.formats.questions import Clip
from rise_ray.formats.shards import Index, Sample, sample_key, write_shard

REF = (62, 83, 312, 833)


def write_dataset(folder, sides, word="turn", camera="top"):
    """`sides` names each split's intersection, or lists several. `word` is in every wording, and is an option."""
    PIL.Image.new("RGB", (320, 240), "grey").save(frame := io.BytesIO(), "JPEG")
    answers = {
        "choice": {"options": {"A": word, "B": "behind {0}"}, "answer": "A"},
        "boxes": {"answer": [(400, 400, 500, 500)], "scope": "static"},
        "lines": {"answer": [(0, 900, 1000, 800)], "scope": "static"},
        "future_boxes": {"answer": [REF] * 3},
        "interactions": {"answer": [[REF, (400, 400, 500, 500)]]},
        "text": {"answer": f"{word} at {{0}}"},
    }
    shards = []
    listed = {split: [sites] if isinstance(sites, str) else sites for split, sites in sides.items()}
    for split, site, mark in [(side, name, "+" * n) for side in listed for n, name in enumerate(listed[side])]:
        samples = []
        for start in (0.0, 0.2):
            common = {"scope": "dynamic", "text": f"{word} {{0}}?", "refs": [REF]}
            questions = [
                common | fields | {"id": f"{split}{mark}-{start}-{form}", "type": f"{word} {form}", "format": form}
                for form, fields in answers.items()
            ]
            clip = Clip(intersection=site, recording=site, camera=camera, start=start, questions=questions)
            samples.append(Sample(sample_key(site, site, camera, start), [frame.getvalue()] * 5, clip))
        shards.append(write_shard(folder, split, samples))
    Index(shards=shards).write(folder)
