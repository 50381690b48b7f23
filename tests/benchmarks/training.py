"""Questions trained a second by real SmolVLM-256M, against a plain transformers and PEFT loop.

Ours is the paper's recipe for three epochs of four samples with 60 questions each, from shards to the saved adapter,
feature caching included. The plain loop costs the same for a question in every epoch, so it is timed on one step of
12 questions in the same mix. Both have the same precision and threads, and neither's loading of weights is timed.
`ratio_with_equal_kernels` gives the plain loop our faster CPU kernels too, which a GPU does not gain.
An argument, `float32` or `bfloat16`, sets the precision.
"""

import json
import sys
import tempfile
import time

import peft
import torch
import transformers
from _clips import MODEL, in_the_mix, simulated_samples

from rise_ray.formats.codecs import Codec
from rise_ray.formats.shards import Index, write_shard
from rise_ray.hardware import keep_freed_memory, use_onednn
from rise_ray.vlm import lora
from rise_ray.vlm.job import Job, variants
from rise_ray.vlm.model import Model
from rise_ray.vlm.settings import ModelSettings, TrainSettings
from rise_ray.vlm.training import Trainer
from tests.vlm import plain

SUBSET, MICRO_BATCH = 12, 2


def gradient(network):
    return torch.cat([weight.grad.flatten() for weight in network.parameters() if weight.requires_grad])


def plain_step(model, sample, questions, our_kernels=False):
    """Its seconds, its loss and its gradient."""
    network = transformers.AutoModelForImageTextToText.from_pretrained(MODEL["name"], dtype=model.dtype)
    torch.manual_seed(0)
    network = peft.get_peft_model(network, peft.LoraConfig(r=8, lora_alpha=16, target_modules=r".*text_model.*_proj"))
    if our_kernels:
        use_onednn(network)
        keep_freed_memory()
    optimizer = torch.optim.AdamW(network.parameters(), 5e-5, weight_decay=0)
    options, pairs = model.image_options((1280, 720)), [(sample.images, question) for question in questions]

    def step(pairs):
        optimizer.zero_grad()
        batches = [
            plain.encode(model.processor, options, Codec(), pairs[start : start + MICRO_BATCH], answers=True)
            for start in range(0, len(pairs), MICRO_BATCH)
        ]
        tokens, total = sum((batch["labels"] != -100).sum() for batch in batches), 0.0
        for batch in batches:
            with torch.autocast("cpu", enabled=model.dtype == torch.bfloat16):
                loss = network(**batch, num_items_in_batch=tokens).loss
            loss.backward()
            total += loss.item()
        return total

    step([(sample.images[:1], questions[0])])  # warms up
    start = time.perf_counter()
    loss = step(pairs)
    optimizer.step()
    return time.perf_counter() - start, loss, gradient(network)


def packed_step(model, sample, questions):
    tuned = lora.add_lora(model, TrainSettings())
    model.place()
    passes = list(lora.losses(model, model.encode(sample.images), questions))
    loss = sum(loss for loss, _ in passes) / sum(tokens for _, tokens in passes)
    loss.backward()
    return loss.item(), gradient(tuned)


def our_run(folder, settings, samples):
    """Its record, and its questions a second by the wall's clock and by the CPU's."""
    Index(shards=[write_shard(folder, "train", samples)]).write(folder)
    paths = {"shards": folder, "adapter": f"{folder}/adapter", "scratch": f"{folder}/scratch"}
    job = Job(variant=variants(settings)[0], model=settings, train=TrainSettings(), key="key", **paths)
    trainer = Trainer(job, "cpu")
    wall, cpu = time.perf_counter(), time.process_time()
    trainer.run()
    seconds = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
    with open(f"{folder}/adapter/training.json") as file:
        record = json.load(file)
    assert record["questions_trained"] == 3 * 60 * len(samples)
    assert record["vision_passes"] == len(samples)
    return record, {clock: record["questions_trained"] / spent for clock, spent in seconds.items()}


def main(folder, precision="auto"):
    settings, samples = ModelSettings(**MODEL, precision=precision), simulated_samples(f"{folder}/scene")
    (variant,) = variants(settings)
    model, first = Model(variant.source, settings, "cpu"), samples[0]
    subset = [first.clip.questions[place] for place in in_the_mix(first.clip.questions, SUBSET)]
    plain_seconds, plain_loss, plain_gradient = plain_step(model, first, subset)
    even_seconds = plain_step(model, first, subset, our_kernels=True)[0]
    loss, ours = packed_step(model, first, subset)
    loss_error, error = abs(loss / plain_loss - 1), float((ours - plain_gradient).norm() / plain_gradient.norm())
    print(
        f"plain: {plain_seconds:.1f} s; the loss differs by {loss_error:.1e}, the gradient by {error:.1e}", flush=True
    )
    assert max(10 * loss_error, error) < (1e-3 if model.dtype == torch.float32 else 0.2)

    record, rates = our_run(folder, settings, samples)
    rate, plain_rate = rates["wall"], SUBSET / plain_seconds
    figures = {"questions_per_second": rate, "plain_questions_per_second": plain_rate}
    figures |= {"ratio_with_equal_kernels": rate * even_seconds / SUBSET, "ratio": rate / plain_rate}
    checks = {"loss_error": loss_error, "gradient_error": error}
    print(json.dumps({"precision": record["precision"], "threads": torch.get_num_threads()} | checks | figures))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch, *sys.argv[1:])
