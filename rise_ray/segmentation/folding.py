"""Folds a frozen model's batch norms into its convolutions."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights


def fold_batch_norms(model: nn.Module, example: dict[str, Tensor]) -> None:
    """Merges each batch norm into the convolution beside it, where one run on `example` shows that it feeds it.

    The frozen norms of transformers' detectors are classes of their own, which torch's fusion passes do not know.
    """
    pairs: list[tuple[nn.Module, str, nn.Conv2d]] = []
    last: dict[str, Any] = {}

    def note_convolution(convolution: nn.Module, _: object, output: Tensor) -> None:
        last.update(convolution=convolution, output=output)

    def watch(parent: nn.Module, name: str) -> Any:
        def note_norm(_: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            if inputs[0] is last.get("output") and last["convolution"] in parent.children():
                pairs.append((parent, name, last["convolution"]))

        return parent.get_submodule(name).register_forward_pre_hook(note_norm)

    hooks = [module.register_forward_hook(note_convolution) for module in model.modules() if type(module) is nn.Conv2d]
    for parent in model.modules():
        hooks += [watch(parent, name) for name, child in parent.named_children() if _is_batch_norm(child)]
    with torch.no_grad():
        model(**example)
    for hook in hooks:
        hook.remove()
    for parent, name, convolution in dict.fromkeys(pairs):
        norm: Any = parent.get_submodule(name)
        epsilon = getattr(norm, "eps", 1e-5)  # the frozen norms write this value into their forward
        convolution.weight, convolution.bias = fuse_conv_bn_weights(
            convolution.weight, convolution.bias, norm.running_mean, norm.running_var, epsilon, norm.weight, norm.bias
        )
        setattr(parent, name, nn.Identity())


def _is_batch_norm(module: nn.Module) -> bool:
    return type(module).__name__.endswith("BatchNorm2d")
