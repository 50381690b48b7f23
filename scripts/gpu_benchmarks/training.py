"""LoRA training: `Trainer` against transformers and PEFT with one question per pass. Both checkpoint activations."""

import copy
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from rise_ray.formats.shards import Index, Sample, write_shard
from rise_ray.vlm import memory
from rise_ray.vlm.job import RECORD_NAME, Job, variants
from rise_ray.vlm.lora import losses
from rise_ray.vlm.settings import TrainSettings
from rise_ray.vlm.training import Trainer
from scripts.gpu_benchmarks import qwen
from scripts.gpu_benchmarks.measurement import check_relative_error, measure_call
from scripts.gpu_benchmarks.results import BenchmarkContext, BenchmarkResult, Measurement

SAMPLE_COUNT = 4
MAX_GRADIENT_ERROR = 0.15  # the tests' tolerance for bfloat16
FLOPS_PER_FORWARD_FLOP = 2  # frozen weights need only input gradients; recomputation is not counted


def benchmark_training(context: BenchmarkContext) -> Iterator[BenchmarkResult]:
    model_settings = qwen.write_model(context)
    directory = context.directory / "training"
    samples = [qwen.build_sample(context, index) for index in range(SAMPLE_COUNT)]
    Index(shards=[write_shard(str(directory), "train", samples)]).write(str(directory))
    job = Job(
        variant=variants(model_settings)[0],
        model=model_settings,
        train=TrainSettings(max_steps=None if context.is_full_size else 1),
        shards=str(directory),
        adapter=str(directory / "adapter"),
        scratch=str(directory / "scratch"),
        key="default",
    )
    result, batches, gradient = measure_product(context, job, samples[0])
    plain, expected_gradient = measure_plain(job, batches, context.device)
    check = check_relative_error("gradient", gradient, expected_gradient, MAX_GRADIENT_ERROR)
    yield replace(result, plain=plain, check=check)

    # All of a step's questions behind one clip fill the packs, which is the case that `memory.estimate` must cover.
    settings = TrainSettings(clips_per_step=1, max_steps=7 if context.is_full_size else 1)
    yield measure_product(context, replace(job, train=settings, key="full-packs"), samples[0])[0]


def measure_product(
    context: BenchmarkContext, job: Job, sample: Sample
) -> tuple[BenchmarkResult, list[Any], torch.Tensor]:
    """Time `Trainer.run`, including the vision encoder and saving the adapter.

    Also returns plain batches for the first questions of `sample`, and the trained adapter's gradient on them.
    """
    trainer = Trainer(job, context.device)
    model = trainer._model
    prefix = model.encode(sample.images)  # also the warm-up
    with qwen.count_decoder_tokens(model.decoder) as usage:
        measurement = measure_call(context.device, trainer.run, item_count=0)
    measurement = replace(
        measurement,
        item_count=json.loads(Path(job.adapter, RECORD_NAME).read_text())["questions_trained"],
        flop_count=FLOPS_PER_FORWARD_FLOP * usage.forward_flop_count,
    )
    estimated_bytes = memory.estimate(model, len(prefix))
    if measurement.peak_bytes is not None and measurement.peak_bytes > estimated_bytes:
        raise AssertionError(f"Peak memory of {measurement.peak_bytes} bytes exceeds the estimate of {estimated_bytes}")
    result = BenchmarkResult(
        workload=f"Qwen2.5-VL training, clips_per_step={job.train.clips_per_step}",
        unit="questions/s",
        product=measurement,
        estimated_bytes=estimated_bytes,
    )

    questions = sample.clip.questions[: qwen.FORMAT_CYCLE_LENGTH]
    for loss, _ in losses(model, prefix, questions):
        loss.backward()
    batches = [
        qwen.encode_plain_batch(context, model, prefix.codec, sample, [question], labels=True) for question in questions
    ]
    return result, batches, concatenate_gradients(model.network)


def measure_plain(job: Job, batches: list[Any], device: str) -> tuple[Measurement, torch.Tensor]:
    """Time forward and backward passes on preprocessed `batches`. Also returns the gradient of their summed loss."""
    network = qwen.load_plain_model(job.model, job.adapter, device, is_trainable=True).train()
    network.get_decoder().activation_checkpointing_enable({"use_reentrant": False})

    def accumulate_gradients() -> None:
        network.zero_grad()
        for batch in batches:
            with torch.autocast(device, torch.bfloat16, enabled=network.dtype == torch.bfloat16):
                mean_loss = network(**copy.copy(batch).to(device), use_cache=False).loss
            (mean_loss * int((batch["labels"] >= 0).sum())).backward()

    with qwen.count_decoder_tokens(network.get_decoder()) as usage:
        accumulate_gradients()  # also the warm-up
    measurement = measure_call(device, accumulate_gradients, len(batches))
    flop_count = FLOPS_PER_FORWARD_FLOP * usage.forward_flop_count
    return replace(measurement, flop_count=flop_count), concatenate_gradients(network)


def concatenate_gradients(network: torch.nn.Module) -> torch.Tensor:
    return torch.cat([weight.grad.flatten() for weight in network.parameters() if weight.requires_grad]).cpu()
