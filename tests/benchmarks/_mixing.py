"""Does taking a step's questions from few clips cost accuracy? A tiny model, on a task that needs the frames.

Each clip is of one random colour, and its questions ask which channel is strongest or weakest, and in which third each
lies. Colours near a boundary keep the accuracy below 1. A clip's 20 questions repeat five facts, which is a bad case
for packing. With 32 clips a step, each question is drawn on its own: that is the shuffled, unpacked way.
Chance is 1/3. Run it with `.venv/bin/python`; it takes a few minutes.
"""

import io
import json
import random
import tempfile

import numpy as np
from PIL import Image

from rise_ray.formats.questions import OBSERVED_FRAMES, ChoiceQuestion, Clip
from rise_ray.formats.shards import Index, Sample, write_shard
from rise_ray.vlm.job import Job, variants
from rise_ray.vlm.predictor import Predictor
from rise_ray.vlm.settings import ModelSettings, PredictSettings, TrainSettings
from rise_ray.vlm.training import Trainer
from tests.vlm.tiny import PIXELS, write_model

SEEDS = range(4)


def sample(number):
    chance = random.Random(number)
    colour = [chance.randrange(255) for _ in "rgb"]
    Image.new("RGB", (64, 64), tuple(colour)).save(buffer := io.BytesIO(), "JPEG")
    facts = {"+": np.argmax(colour), "-": np.argmin(colour)} | dict(zip("rgb", np.array(colour) // 85, strict=True))
    asked = [(text, "ABC"[answer]) for text, answer in facts.items()] * 4
    common = {"type": "colour", "scope": "static", "options": dict.fromkeys("ABC", "")}
    questions = [
        ChoiceQuestion(id=f"{number}-{index}", text=f"{chance.randrange(10)} {text * 8}", answer=answer, **common)
        for index, (text, answer) in enumerate(asked)
    ]
    clip = Clip(intersection="a", recording="r", camera="c", start=number, questions=questions)
    return Sample(str(number), [buffer.getvalue()] * OBSERVED_FRAMES, clip)


def main(folder):
    Index(shards=[write_shard(folder, "train", map(sample, range(64)))]).write(folder)
    model = ModelSettings(name=write_model(f"{folder}/model"), pixels=PIXELS, precision="float32")
    (variant,), held_out, scores = variants(model), list(map(sample, range(1000, 1064))), {}
    for seed in SEEDS:
        for clips in (1, 4, 32):
            train = TrainSettings(clips_per_step=clips, seed=seed, learning_rate=1e-2, epochs=2)
            paths = {"shards": folder, "adapter": f"{folder}/adapter", "scratch": f"{folder}/scratch"}
            Trainer(Job(variant=variant, model=model, train=train, key=f"{clips}-{seed}", **paths), "cpu").run()
            predictor = Predictor(variant, model, PredictSettings(max_tokens=1), "cpu", paths["adapter"])
            right = [
                prediction.text == question.answer
                for each in held_out
                for prediction, question in zip(
                    predictor.answer(each, [True])[0].predictions, each.clip.questions, strict=True
                )
            ]
            scores.setdefault(clips, []).append(round(float(np.mean(right)), 3))
            print(clips, scores[clips], flush=True)
    print(json.dumps({"accuracy_by_clips_per_step": scores}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
