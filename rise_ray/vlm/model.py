"""A vision-language model of any family, split into its frozen vision side and its language model."""

import io
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from PIL import Image
from torch import Tensor
from torch.nn.functional import pad

from rise_ray.formats.codecs import Codec
from rise_ray.formats.questions import Question
from rise_ray.hardware import fast_dtype, keep_freed_memory, use_onednn
from rise_ray.inputs import InputError
from rise_ray.vlm.access import Source
from rise_ray.vlm.families import family
from rise_ray.vlm.packing import ATTENTION, Mixer
from rise_ray.vlm.recurrence import divert
from rise_ray.vlm.settings import ModelSettings
from rise_ray.vlm.template import Template


@dataclass(frozen=True)
class Prefix:
    """What the language model is given of a clip's frames. LoRA does not change it."""

    embeddings: Tensor
    """(1, tokens, hidden size)"""
    positions: Tensor
    """(1, tokens), or (axes, 1, tokens) in Qwen and MiniCPM-V 4.7."""
    visual: Tensor | None
    """(1, tokens): which tokens stand for pixels, in a family that has `deep`."""
    deep: list[Tensor]
    """(visual tokens, hidden size) each: the features that Qwen3-VL adds to its first layers."""
    codec: Codec

    def __len__(self) -> int:
        return self.embeddings.shape[1]


class _Reached(Exception):
    """Ends a forward pass at the door of the language model."""


class Model:
    """Its weights stay in the host's memory until `place` is called."""

    def __init__(self, source: Source, settings: ModelSettings, device: str | torch.device) -> None:
        transformers.logging.disable_progress_bar()
        self.source, self.device, self._pixels = source, torch.device(device), settings.pixels
        self.dtype = fast_dtype(device) if settings.precision == "auto" else getattr(torch, settings.precision)
        self.revision = None if os.path.isdir(source.name) else source.revision
        self.processor: Any = transformers.AutoProcessor.from_pretrained(source.name, revision=self.revision)
        self.network: Any = transformers.AutoModelForImageTextToText.from_pretrained(
            source.name, revision=self.revision, dtype=self.dtype
        ).requires_grad_(False)
        self.decoder: Any = self.network.get_decoder()
        self.decoder.config._attn_implementation = ATTENTION
        divert(self.decoder)
        self.template = Template(self.processor, source.name)
        self._family = family(source.family)
        stops = self.network.generation_config.eos_token_id or []
        self.stops = {self.template.end, *([stops] if isinstance(stops, int) else stops)}

    def place(self) -> None:
        try:
            self.network.to(self.device)
        except torch.OutOfMemoryError:  # as a failure, it would load the weights again for every part of the work
            raise InputError(
                f"model.name: {self.source.name} takes {self.network.get_memory_footprint() / 2**30:.1f} GiB, which "
                "its GPU does not have free: name a smaller model, or give it the whole GPU (cluster.gpus_per_actor=1)"
            ) from None
        if self.device.type == "cpu":
            use_onednn(self.network)
            keep_freed_memory()

    def inputs(self, frames: Sequence[bytes]) -> Any:
        """What the processor makes of JPEG files and the chat's opening."""
        images = [Image.open(io.BytesIO(frame)).convert("RGB") for frame in frames]
        return self.processor(
            images=[images],
            text=[self.template.opening(len(images))],
            images_kwargs=self.image_options(images[0].size),
            text_kwargs={"add_special_tokens": False, "return_tensors": "pt"},
        ).convert_to_tensors("pt")

    def image_options(self, size: tuple[int, int]) -> dict[str, Any]:
        return self._family.image_options(self.processor.image_processor, size, self._pixels)

    def codec(self, inputs: Any) -> Codec:
        return self._family.codec(self.processor.image_processor, inputs)

    @torch.no_grad()
    def encode(self, frames: Sequence[bytes]) -> Prefix:
        """Runs the model's own forward pass as far as the language model, and takes what that would be given."""
        inputs, given = self.inputs(frames), dict[str, Any]()

        def take(module: Any, arguments: Any, keywords: dict[str, Any]) -> None:
            given.update(keywords)
            raise _Reached

        with self.decoder.register_forward_pre_hook(take, with_kwargs=True), suppress(_Reached):
            self.network(**inputs.to(self.device, dtype=self.dtype), use_cache=False)
        embeddings, positions = given["inputs_embeds"].detach(), given["position_ids"]
        if positions is None:
            positions = torch.arange(embeddings.shape[1], device=self.device)[None]
        deep = given.get("deepstack_visual_embeds") or []
        return Prefix(embeddings, positions, given.get("visual_pos_masks"), deep, self.codec(inputs))

    def prompt(self, codec: Codec, question: Question) -> list[int]:
        return self.template.question(codec.legend() + codec.prompt(question))

    def check_length(self, prefix: int, text: int) -> None:
        """Nothing is ever truncated."""
        if prefix + text > (limit := self.decoder.config.max_position_embeddings):
            raise InputError(
                f"model.pixels: a clip's frames take {prefix} tokens, and a question with its reply {text} more, "
                f"but {self.source.name} reads at most {limit}: lower model.pixels"
            )

    def hidden(
        self, prefix: Prefix, tokens: list[int], depths: list[int], mixer: Mixer, *, with_prefix: bool = True
    ) -> Tensor:
        """(tokens, hidden size): the last layer's state of each token, after those of the prefix if it is included."""
        context: dict[str, Any] = {"mixer": mixer}
        ids, steps = torch.tensor([tokens, depths], dtype=torch.long, device=self.device)
        embeddings = self.decoder.get_input_embeddings()(ids[None])
        positions = (prefix.positions.max() + 1 + steps).expand(*prefix.positions.shape[:-1], -1)
        if with_prefix:
            embeddings = torch.cat([prefix.embeddings, embeddings], 1)
            positions = torch.cat([prefix.positions, positions], -1)
            if prefix.visual is not None:
                context.update(visual_pos_masks=pad(prefix.visual, (0, len(ids))), deepstack_visual_embeds=prefix.deep)
        output = self.decoder(inputs_embeds=embeddings, position_ids=positions, use_cache=False, **context)
        states: Tensor = output.last_hidden_state[0]
        return states

    def logits(self, hidden: Tensor) -> Tensor:
        scores: Tensor = self.network.get_output_embeddings()(hidden)
        return scores
