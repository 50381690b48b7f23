"""Samples for the models' benchmarks: a simulated junction's frames, and its questions in the paper's mix."""

import io
import random

from _questions import truth
from PIL import Image

from rise_ray.formats.questions import CLIP_RATE, OBSERVED_FRAMES
from rise_ray.formats.shards import Sample, sample_key
from rise_ray.simulation.scene import write_scene
from rise_ray.simulation.settings import SceneSettings

MODEL = {"name": "HuggingFaceTB/SmolVLM-256M-Instruct", "pixels": 512 * 512}
# The paper's benchmark has 3,794 choice, 745 coordinate and 152 set questions.
MIX = {"choice": 48, "future_boxes": 4, "boxes": 4, "lines": 2, "interactions": 2}
START = 2.0  # seconds


def simulated_samples(folder):
    """The four views of one moment, with 60 questions each. A view that offers too few borrows from the others."""
    scene = truth(write_scene(SceneSettings(seconds=8, image_size=(1280, 720), seed=1), str(folder)))
    clips, chance, samples = scene.clips([START]), random.Random(0), []
    fps = scene.footage.recording.fps
    frames = [round((START + index / CLIP_RATE) * fps) for index in range(OBSERVED_FRAMES)]
    for clip in clips:
        questions = []
        for kind, number in MIX.items():
            offered = [q for other in clips for q in other.questions if q.format == kind]
            chance.shuffle(offered)
            offered.sort(key=lambda question: question not in clip.questions)
            assert len(offered) >= number, f"the scene offers only {len(offered)} {kind} questions"
            questions += offered[:number]
        chance.shuffle(questions)
        images = [_jpeg(picture.image) for picture in scene.footage.pictures(clip.camera, frames)]
        key = sample_key(clip.intersection, clip.recording, clip.camera, clip.start)
        samples.append(Sample(key, images, clip.model_copy(update={"questions": questions})))
    return samples


def in_the_mix(questions, number):
    """The places of `number` questions, spread evenly over the formats."""
    places = sorted(range(len(questions)), key=lambda place: list(MIX).index(questions[place].format))
    return [places[int((index + 0.5) * len(places) / number)] for index in range(number)]


def _jpeg(image):
    Image.fromarray(image).save(buffer := io.BytesIO(), "JPEG", quality=90)
    return buffer.getvalue()
