"""An estimate of training's peak memory, made before the weights go to the device."""

import os

import torch

from rise_ray.vlm.lora import PACK_TOKENS
from rise_ray.vlm.model import Model

# Numbers that one layer keeps for the backward pass, for each token, in units of its two widths.
PER_HIDDEN, PER_INTERMEDIATE = 20, 5
ANSWER_SHARE = 0.5  # of a pack's tokens at most, in the paper's mix of formats
LOGIT_BYTES = 12  # for each answer token and word: float32 scores, their softmax and its gradient


def estimate(model: Model, prefix: int) -> int:
    """Bytes, for frames that take `prefix` tokens and a full pack behind them."""
    config, width = model.decoder.config, model.dtype.itemsize
    weights = sum(p.nbytes * (5 if p.requires_grad else 1) for p in model.network.parameters())  # gradients and AdamW
    layer = PER_HIDDEN * config.hidden_size + PER_INTERMEDIATE * config.intermediate_size
    if model.decoder.is_activation_checkpointing:
        per_token = config.num_hidden_layers * config.hidden_size + 2 * layer
    else:
        per_token = config.num_hidden_layers * layer
    logits = int(ANSWER_SHARE * PACK_TOKENS) * config.vocab_size * LOGIT_BYTES
    return int(weights + (prefix + PACK_TOKENS) * per_token * width + logits)


def capacity(device: torch.device) -> int:
    """Bytes."""
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
