"""Questions answered a second by real SmolVLM-256M, against plain batched `generate`, with the same greedy replies.

Ours answers a sample's 60 questions, from its JPEG files. `generate` is timed on 12 of them in the same mix, in
batches of like length, and asked one of each format that they lack, so that replies of all formats are compared.
Every reply is made as long as the true answer. Both run in float32, in which a different order of sums leaves the
greedy replies alone, and neither's loading of weights is timed. On a CPU we also use faster kernels than torch's
defaults, which a GPU does not gain: `ratio_with_equal_kernels` gives `generate` those too.
"""

import json
import tempfile
import time

import torch
import transformers
from _clips import MODEL, in_the_mix, simulated_samples

from rise_ray.formats.codecs import Codec
from rise_ray.hardware import keep_freed_memory, use_onednn
from rise_ray.vlm.access import check_access
from rise_ray.vlm.generation import generate
from rise_ray.vlm.model import Model
from rise_ray.vlm.settings import ModelSettings
from tests.vlm import plain

SUBSET = 12


def plain_replies(model, sample, batches, lengths, our_kernels=False):
    network = transformers.AutoModelForImageTextToText.from_pretrained(MODEL["name"], dtype=torch.float32)
    if our_kernels:
        use_onednn(network.requires_grad_(False))
        keep_freed_memory()
    options, never = model.image_options((1280, 720)), {model.decoder.config.vocab_size}

    def ask(frames, places, limit):
        pairs = [(frames, sample.clip.questions[place]) for place in places]
        return plain.generate(
            network, plain.encode(model.processor, options, Codec(), pairs, answers=False), never, limit
        )

    ask(sample.images[:1], [0], 2)  # warms up
    start, replies = time.perf_counter(), {}
    for places in batches:
        for place, reply in zip(places, ask(sample.images, places, max(lengths[p] for p in places)), strict=True):
            replies[place] = reply[: lengths[place]]
    return replies, time.perf_counter() - start


def main(folder):
    settings, sample = ModelSettings(**MODEL, precision="float32"), simulated_samples(folder)[0]
    model, questions = Model(check_access(settings)[0], settings, "cpu"), sample.clip.questions
    lengths = [len(model.template.answer(Codec().answer(question))) for question in questions]
    subset = in_the_mix(questions, SUBSET)
    batches = [[place for place in subset if (questions[place].format == "choice") == kind] for kind in (True, False)]
    expected, plain_seconds = plain_replies(model, sample, batches, lengths)
    even_seconds = plain_replies(model, sample, batches, lengths, our_kernels=True)[1]

    formats = {question.format: place for place, question in enumerate(questions)}
    lacking = [place for kind, place in formats.items() if kind not in {questions[p].format for p in subset}]
    expected |= plain_replies(model, sample, [lacking] * bool(lacking), lengths)[0]

    model.place()
    model.stops = set()
    generate(model, model.encode(sample.images[:1]), [model.prompt(Codec(), questions[0])], [2])  # warms up
    start = time.perf_counter()
    prefix = model.encode(sample.images)
    replies = generate(model, prefix, [model.prompt(prefix.codec, question) for question in questions], lengths)
    seconds = time.perf_counter() - start

    assert list(map(len, replies)) == lengths
    assert {place: replies[place] for place in expected} == expected, "the replies differ"
    rate, plain_rate = len(questions) / seconds, SUBSET / plain_seconds
    figures = {"questions_per_second": rate, "plain_questions_per_second": plain_rate}
    figures |= {"ratio_with_equal_kernels": rate * even_seconds / SUBSET, "ratio": rate / plain_rate}
    print(json.dumps({"threads": torch.get_num_threads(), "same_replies": len(expected)} | figures))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
