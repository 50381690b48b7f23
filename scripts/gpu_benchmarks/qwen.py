"""Qwen2.5-VL-7B's architecture with random weights, for the training and decoding benchmarks.

The tokenizer is that of the tests' tiny models. It has about one token per byte, so questions and answers are longer
than with the real one.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import peft
import torch
import transformers

from rise_ray.formats.codecs import Codec
from rise_ray.formats.questions import Question
from rise_ray.formats.shards import Sample
from rise_ray.vlm.model import Model
from rise_ray.vlm.settings import ModelSettings
from scripts.gpu_benchmarks.results import BenchmarkContext
from tests.vlm import plain
from tests.vlm.tiny import BUILDERS, PIXELS, make_sample

TEXT_CONFIG = {
    "vocab_size": 152064,
    "hidden_size": 3584,
    "intermediate_size": 18944,
    "num_hidden_layers": 28,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
    "max_position_embeddings": 128000,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [16, 24, 24]},
    "bos_token_id": None,
    "eos_token_id": None,
}
VISION_CONFIG = {"depth": 32, "hidden_size": 1280, "intermediate_size": 3420, "num_heads": 16, "out_hidden_size": 3584}
FORMAT_CYCLE_LENGTH = 7
"""`make_sample` repeats its question formats with this period."""


def write_model(context: BenchmarkContext) -> ModelSettings:
    """Save the model in `context.directory`, unless an earlier part did."""
    directory = context.directory / "qwen"
    if not directory.exists():
        processor, config = BUILDERS["qwen2_5_vl"](transformers)
        if context.is_full_size:
            names = ("image_token_id", "vision_start_token_id", "vision_end_token_id")
            token_ids = {name: getattr(config, name) for name in names}
            config = transformers.Qwen2_5_VLConfig(text_config=TEXT_CONFIG, vision_config=VISION_CONFIG, **token_ids)
        torch.manual_seed(0)
        with torch.device(context.device):
            network = transformers.AutoModelForImageTextToText.from_config(config, dtype=torch.bfloat16)
        partial_directory = directory.with_suffix(".partial")
        network.save_pretrained(partial_directory)
        processor.save_pretrained(partial_directory)
        partial_directory.rename(directory)
    if context.is_full_size:
        return ModelSettings(name=str(directory), precision="bfloat16")
    return ModelSettings(name=str(directory), precision="float32", pixels=PIXELS)


def get_image_size(context: BenchmarkContext) -> tuple[int, int]:
    return (1920, 1080) if context.is_full_size else (160, 90)


def build_sample(context: BenchmarkContext, index: int) -> Sample:
    """Five frames, with about as many questions as a busy real sample at full size."""
    question_count = FORMAT_CYCLE_LENGTH * (8 if context.is_full_size else 1)
    return make_sample("benchmark", index, question_count, get_image_size(context))


def encode_plain_batch(
    context: BenchmarkContext,
    model: Model,
    codec: Codec,
    sample: Sample,
    questions: Sequence[Question],
    *,
    labels: bool,
) -> Any:
    """A padded batch on the host in which each of `questions` has its own copy of the frames."""
    pairs = [(sample.images, question) for question in questions]
    return plain.encode(model.processor, model.image_options(get_image_size(context)), codec, pairs, answers=labels)


def load_plain_model(settings: ModelSettings, adapter_directory: str, device: str, *, is_trainable: bool) -> Any:
    """With transformers and PEFT alone."""
    dtype = getattr(torch, settings.precision)
    network = transformers.AutoModelForImageTextToText.from_pretrained(settings.name, dtype=dtype).to(device)
    return peft.PeftModel.from_pretrained(network, adapter_directory, is_trainable=is_trainable)


@dataclass
class DecoderUsage:
    parameter_count: int
    """In the language model's layers."""
    token_count: int = 0

    @property
    def forward_flop_count(self) -> int:
        """Of the linear layers alone. Attention, the output head and the vision encoder are not counted."""
        return 2 * self.parameter_count * self.token_count


@contextmanager
def count_decoder_tokens(decoder: Any) -> Iterator[DecoderUsage]:
    """Count the tokens that enter the language model `decoder`."""
    usage = DecoderUsage(sum(parameter.numel() for parameter in decoder.layers.parameters()))

    def add_tokens(module: Any, arguments: Any, options: dict[str, Any]) -> None:
        usage.token_count += options["inputs_embeds"].shape[:2].numel()

    with decoder.register_forward_pre_hook(add_tokens, with_kwargs=True):
        yield usage
