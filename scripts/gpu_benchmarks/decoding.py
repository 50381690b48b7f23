"""Greedy decoding with a LoRA adapter: the product against batched `generate` of transformers and PEFT.

Random weights emit no stop token, so each response is as long as its reference answer. A plain batch runs until its
longest response ends, as it does with real weights.
"""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch

from rise_ray.vlm.access import check_access
from rise_ray.vlm.generation import generate
from rise_ray.vlm.lora import add_lora, load_adapter, save_adapter
from rise_ray.vlm.model import Model
from rise_ray.vlm.settings import ModelSettings, TrainSettings
from scripts.gpu_benchmarks import qwen
from scripts.gpu_benchmarks.measurement import check_relative_error, measure_call
from scripts.gpu_benchmarks.results import BenchmarkContext, BenchmarkResult, Measurement

PLAIN_BATCH_SIZE = 2 * qwen.FORMAT_CYCLE_LENGTH
MAX_LOGIT_ERROR = 0.15  # the tests' tolerance for bfloat16
TINY_MAX_TOKENS = 4


def benchmark_decoding(context: BenchmarkContext) -> Iterator[BenchmarkResult]:
    settings = qwen.write_model(context)
    adapter_directory = str(context.directory / "decoding-adapter")
    write_adapter(settings, adapter_directory)
    product, logits, batch, max_tokens = measure_product(context, settings, adapter_directory)

    network = qwen.load_plain_model(settings, adapter_directory, context.device, is_trainable=False)

    def generate_responses() -> None:
        inputs = copy.copy(batch).to(context.device, dtype=network.dtype)
        network.generate(**inputs, do_sample=False, max_new_tokens=max_tokens)

    batch_size = len(batch["input_ids"])
    plain, expected_logits = measure_generation(context.device, network, generate_responses, batch_size)
    yield BenchmarkResult(
        workload="Qwen2.5-VL decoding",
        unit="questions/s",
        product=product,
        plain=plain,
        check=check_relative_error("first logits", logits[:batch_size], expected_logits, MAX_LOGIT_ERROR),
    )


def write_adapter(settings: ModelSettings, adapter_directory: str) -> None:
    adapted = add_lora(Model(check_access(settings)[0], settings, "cpu"), TrainSettings())
    for name, weight in adapted.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.01)
    save_adapter(adapted, adapter_directory)


def measure_product(
    context: BenchmarkContext, settings: ModelSettings, adapter_directory: str
) -> tuple[Measurement, torch.Tensor, Any, int]:
    """Time one sample from its JPEG files to its responses.

    Also returns each question's first logits, a plain batch of the first questions, and that batch's longest response.
    """
    model = Model(check_access(settings)[0], settings, context.device)
    load_adapter(model, adapter_directory)
    model.place()
    model.stops = set()
    sample = qwen.build_sample(context, 0)
    questions = sample.clip.questions
    codec = model.codec(model.inputs(sample.images))
    lengths = [len(model.template.answer(codec.answer(question))) for question in questions]
    if not context.is_full_size:
        lengths = [min(length, TINY_MAX_TOKENS) for length in lengths]

    def generate_responses() -> None:
        prompts = [model.prompt(codec, question) for question in questions]
        generate(model, model.encode(sample.images), prompts, lengths)

    measurement, logits = measure_generation(context.device, model.network, generate_responses, len(questions))
    batch = qwen.encode_plain_batch(context, model, codec, sample, questions[:PLAIN_BATCH_SIZE], labels=False)
    return measurement, logits, batch, max(lengths[:PLAIN_BATCH_SIZE])


def measure_generation(
    device: str, network: Any, generate_responses: Callable[[], None], question_count: int
) -> tuple[Measurement, torch.Tensor]:
    """Warm up, then time `generate_responses`. Also returns the (questions, vocabulary) logits of the first token."""
    first_logits: list[torch.Tensor] = []

    def save_first_logits(module: Any, inputs: Any, logits: torch.Tensor) -> None:
        if not first_logits:
            first_logits.append(logits.reshape(question_count, -1).cpu())

    with (
        network.get_output_embeddings().register_forward_hook(save_first_logits),
        qwen.count_decoder_tokens(network.get_decoder()) as usage,
    ):
        generate_responses()
    measurement = measure_call(device, generate_responses, question_count)
    return replace(measurement, flop_count=usage.forward_flop_count), first_logits[0]
