"""LoRA on the language model: adding it, its loss on packed questions, and its files."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import peft
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from rise_ray.formats.questions import Question
from rise_ray.storage import files
from rise_ray.vlm.job import ADAPTER_FILES
from rise_ray.vlm.model import Model, Prefix
from rise_ray.vlm.packing import Pack
from rise_ray.vlm.settings import TrainSettings

PACK_TOKENS = 2048  # of questions and answers in one pass, which bounds its memory whatever the batch

Example = tuple[list[int], list[int]]
"""A question's tokens, and its answer's."""


def add_lora(model: Model, settings: TrainSettings) -> peft.PeftModel:
    """Changes the model in place. The vision encoder, the projector and the embeddings stay frozen."""
    path = next(name for name, module in model.network.named_modules() if module is model.decoder)
    linear = {name.rpartition(".")[2] for name, m in model.decoder.named_modules() if isinstance(m, torch.nn.Linear)}
    targets = rf"{re.escape(path)}\..*\.({'|'.join(sorted(linear))})"
    config = peft.LoraConfig(
        r=settings.rank, lora_alpha=settings.alpha, target_modules=targets, revision=model.revision
    )
    torch.manual_seed(settings.seed)
    tuned = peft.PeftModel(model.network, config)
    config.base_model_name_or_path = model.source.name
    for module in tuned.modules():
        if isinstance(module, peft.tuners.lora.LoraLayer):
            module.cast_input_dtype_enabled = False  # autocast narrows LoRA's weights, instead of widening each input
    return tuned


def save_adapter(tuned: peft.PeftModel, folder: str) -> None:
    with tempfile.TemporaryDirectory() as local:
        tuned.save_pretrained(local, save_embedding_layers=False)
        for name in ADAPTER_FILES:
            files.write_bytes(files.join(folder, name), Path(local, name).read_bytes())


def load_adapter(model: Model, folder: str) -> peft.PeftModel:
    """Changes the model in place. The adapter is not merged: in bfloat16 that would round its small changes away."""
    with tempfile.TemporaryDirectory() as local:
        for name in ADAPTER_FILES:
            Path(local, name).write_bytes(files.read_bytes(files.join(folder, name)))
        tuned = peft.PeftModel.from_pretrained(model.network, local, torch_device="cpu", autocast_adapter_dtype=False)
    return tuned.eval()


def losses(
    model: Model, prefix: Prefix, questions: Sequence[Question], spelt: bool = False
) -> Iterator[tuple[Tensor, int]]:
    """For each pass that the questions need, the summed loss of its answers' tokens, and their number."""
    examples: list[Example] = []
    tokens = 0
    for question in questions:
        prompt = model.prompt(prefix.codec, question)
        answer = model.template.answer(prefix.codec.answer(question, spelt))
        length = len(prompt) + len(answer)
        model.check_length(len(prefix), length)
        if examples and tokens + length > PACK_TOKENS:
            yield _loss(model, prefix, examples)
            examples, tokens = [], 0
        examples.append((prompt, answer))
        tokens += length
    yield _loss(model, prefix, examples)


def _loss(model: Model, prefix: Prefix, examples: Sequence[Example]) -> tuple[Tensor, int]:
    pack = Pack(len(prefix), [prompt + answer[:-1] for prompt, answer in examples])
    places = [place for path, (_, answer) in zip(pack.paths, examples, strict=True) for place in path[-len(answer) :]]
    targets = torch.tensor([token for _, answer in examples for token in answer], device=model.device)
    with torch.autocast(model.device.type, torch.bfloat16, enabled=model.dtype == torch.bfloat16):
        logits = model.logits(model.hidden(prefix, pack.tokens, pack.depths, pack)[places])
    return cross_entropy(logits.float(), targets, reduction="sum"), len(places)
