"""The dataset in LLaMA-Factory's `sharegpt` form: one record a question, worded as `rise train` words it."""

import json
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched, chain
from typing import Any

from pydantic import TypeAdapter

from rise_ray.formats.codecs import Convention
from rise_ray.formats.lines import write_lines
from rise_ray.formats.questions import Question
from rise_ray.formats.shards import SPLITS, Index, Sample, Split, read_clips, read_split
from rise_ray.inputs import InputError
from rise_ray.storage import files
from rise_ray.vlm.frames import fit_frames
from rise_ray.vlm.settings import ModelSettings

_PIXELS = ModelSettings().pixels
_BATCH = 64  # samples in memory at once
_INFO, _QUESTIONS, _IMAGES = "dataset_info.json", "rise_test_questions.jsonl", "rise_images"
OUTPUT_NAMES = (_INFO, _QUESTIONS, *(f"rise_{split}.jsonl" for split in SPLITS), _IMAGES)
"""The files that an export replaces, and last the directory."""
_LAYOUT = {
    "formatting": "sharegpt",
    "columns": {"messages": "messages", "images": "images"},
    "tags": {"role_tag": "role", "content_tag": "content", "user_tag": "user", "assistant_tag": "assistant"},
}
_PLACEHOLDER = re.compile("<(?:image|video|audio)>")


def export_llamafactory(shards: str, out: str, codec: Convention = "plain", pixels: int = _PIXELS) -> str:
    """Writes the datasets `rise_train` and `rise_test` into the folder `out`, and returns how to use them.

    Frames are scaled to `pixels` here, so that nothing resizes them again and Qwen2.5-VL's pixel boxes stay true.
    """
    index, info = Index.read(shards), files.join(out, _INFO)
    if files.exists(info) and files.read_bytes(info) not in map(_listing, (SPLITS, ["train"], ["test"])):
        raise InputError(f"{info}: lists other datasets, which would be lost: export into a folder of its own")
    splits = [split for split in SPLITS if index.questions(split)]
    if not splits:
        raise InputError(f"{shards}: the dataset has no questions: run `rise qa` on recordings that have pictures")
    own = [f"{_IMAGES}/{name}" for name in files.listing(files.join(out, _IMAGES))]
    # An earlier export may show a recording that is now withheld.
    for name in (*OUTPUT_NAMES[:-1], *own):
        files.remove(files.join(out, name))
    for split in splits:
        records = _records(shards, split, out, codec, pixels)
        write_lines(files.join(out, f"rise_{split}.jsonl"), TypeAdapter(dict[str, Any]), records)
    if "test" in splits:
        questions = (question for clip in read_clips(shards, "test") for question in clip.questions)
        write_lines(files.join(out, _QUESTIONS), TypeAdapter(Question), questions)
    files.write_bytes(info, _listing(splits))
    datasets = [f"rise_{split}" for split in splits]
    return (
        f"Wrote {' and '.join(datasets)} to {out}. Give LLaMA-Factory these settings:\n"
        f"  dataset_dir: {out}\n  dataset: {datasets[0]}\n  image_max_pixels: {pixels}\n"
        f"  cutoff_len: {_cutoff(pixels)}  # its default would cut the frames' tokens off"
    )


def _listing(splits: Sequence[str]) -> bytes:
    datasets = {f"rise_{split}": {"file_name": f"rise_{split}.jsonl", **_LAYOUT} for split in splits}
    return json.dumps(datasets, indent=2).encode()


def _cutoff(pixels: int) -> int:
    """Tokens. Qwen2.5-VL spends one on 784 pixels, so five frames and a question fit with room to spare."""
    return max(8192, pixels // 72)


def _records(shards: str, split: Split, out: str, convention: Convention, pixels: int) -> Iterator[dict[str, Any]]:
    def export(sample: Sample) -> list[dict[str, Any]]:
        records = []
        codec, frames = fit_frames(sample.images, convention, pixels)
        images = [f"{_IMAGES}/{sample.key}.{index}.jpg" for index in range(len(frames))]
        for name, frame in zip(images, frames, strict=True):
            files.write_bytes(files.join(out, name), frame)
        for question in sample.clip.questions:
            if split == "test" and question.format == "text":
                continue
            prompt, answer = codec.legend() + codec.prompt(question), codec.answer(question)
            if found := _PLACEHOLDER.search(prompt + answer):
                raise InputError(f"{shards}: question {question.id}: LLaMA-Factory reserves {found[0]}: reword it")
            turns = {"user": "<image>" * len(images) + prompt, "assistant": answer}
            messages = [{"role": role, "content": content} for role, content in turns.items()]
            records.append({"id": question.id, "codec": codec.model_dump(), "messages": messages, "images": images})
        return records

    samples = read_split(shards, split)
    with ThreadPoolExecutor() as threads:  # Pillow and S3 both let go of the interpreter
        for batch in batched(samples, _BATCH, strict=False):
            yield from chain.from_iterable(threads.map(export, batch))
