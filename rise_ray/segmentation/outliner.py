"""SAM 2.1 on cut-outs: boxes become masks at a cost that grows with the objects and not with the picture.

Each object is cut out with its surroundings and scaled to a tile, and tiles share small sheets. SAM takes a sheet as
the top left corner of its usual input. Taken as the whole input, the sheet would meet position codes that are
squeezed fourfold, and masks would come out ragged.
"""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
import torch
from torch.nn.functional import interpolate
from transformers import Sam2ImageProcessor, Sam2Model

from rise_ray.arrays import Floats, Image, Ints
from rise_ray.segmentation.precision import speed_up

_SHEET = 224  # pixels: the smallest picture that fills the attention windows of SAM's encoder
_LARGE = 130  # pixels: an object longer than this gets a whole sheet, and any other a quarter
_SURROUND = 0.4  # of a box's side, on each side: SAM needs to see the ground around an object
_MAX_ZOOM = 1.4  # enlarged further, a far car is a blur that SAM outlines less well
_STRIDES = (4, 8, 16)  # pixels to a cell of each of SAM's feature maps; a mask has the cells of the first


@dataclass(frozen=True, eq=False)
class Outline:
    extent: Ints
    """The box of the picture that was cut out. It may reach beyond the picture."""
    logits: Floats
    """(rows, columns), over `extent`: positive on the object."""
    colours: Image
    """(rows, columns, 3): the picture at the same cells."""


class Outliner:
    def __init__(self, name: str, device: str, revision: str = "main") -> None:
        self._processor = Sam2ImageProcessor.from_pretrained(name, revision=revision)
        self._model = model = Sam2Model.from_pretrained(name, revision=revision, dtype=torch.float32).to(device).eval()
        fine, _, coarse = cells = [_SHEET // stride for stride in _STRIDES]
        backbone = model.vision_encoder.backbone
        positions = interpolate(backbone.pos_embed.data, tuple(model.backbone_feature_sizes[0]), mode="bicubic")
        backbone.pos_embed.data = positions[..., :fine, :fine]
        model.backbone_feature_sizes = [(count, count) for count in cells]
        self._positions = model.get_image_wide_positional_embeddings()[..., :coarse, :coarse]
        speed_up(
            model,
            model.vision_encoder,
            device,
            set(model.vision_encoder.modules()) - set(backbone.patch_embed.modules()),
        )

    def outline(self, picture: Image, boxes: Floats) -> list[Outline]:
        """One outline for each of `boxes` (n, 4)."""
        if not len(boxes):
            return []
        slots = _lay_out(boxes)
        extents = _extents(boxes, slots[:, 3:])
        sheets = np.zeros((slots[:, 0].max() + 1, _SHEET, _SHEET, 3), np.uint8)
        prompts = np.empty((len(boxes), 1, 4), np.float32)
        for index, (box, extent, (sheet, x, y, side)) in enumerate(zip(boxes, extents, slots, strict=True)):
            sheets[sheet, y : y + side, x : x + side] = _cut_out(picture, extent, int(side))
            prompts[index] = ((box.reshape(2, 2) - extent[:2]) * side / (extent[2:] - extent[:2]) + (x, y)).ravel()
        step, outlines = _STRIDES[0], []
        colours = sheets[:, step // 2 :: step, step // 2 :: step]
        for logits, extent, slot in zip(self._predict(sheets, slots[:, 0], prompts), extents, slots, strict=True):
            x, y, side = slot[1:] // step
            tile = np.s_[y : y + side, x : x + side]
            outlines.append(Outline(extent, logits[tile].copy(), colours[slot[0]][tile]))
        return outlines

    @torch.inference_mode()
    def _predict(self, sheets: Image, owners: Ints, prompts: Floats) -> Floats:
        """Logits (n, cells, cells) for the boxes `prompts` (n, 1, 4), each on the sheet that `owners` (n,) names."""
        model, device = self._model, self._model.device
        pixels = self._processor(list(sheets), do_resize=False, device=device, return_tensors="pt")["pixel_values"]
        *detail, features = (level[torch.from_numpy(owners)] for level in model.get_image_embeddings(pixels))
        sparse, dense = model.get_prompt_embeddings(input_boxes=torch.from_numpy(prompts).to(device))
        logits: torch.Tensor = model.mask_decoder(
            image_embeddings=features.contiguous(),
            image_positional_embeddings=self._positions.expand_as(features),
            sparse_prompt_embeddings=sparse,
            dense_prompt_embeddings=dense[..., :1, :1],  # "no mask given", the same at every cell
            multimask_output=False,
            high_resolution_features=detail,
        )[0]
        return logits[:, 0, 0].cpu().numpy()


def _lay_out(boxes: Floats) -> Ints:
    """(boxes, 4): each tile's sheet, left, top and side."""
    large = (boxes[:, 2:] - boxes[:, :2]).max(-1) > _LARGE
    count, half = int(large.sum()), _SHEET // 2
    quarters = [(sheet, x, y, half) for sheet, y, x in product(range(count, len(boxes)), (0, half), (0, half))]
    slots = np.empty((len(boxes), 4), int)
    slots[large] = np.reshape([(sheet, 0, 0, _SHEET) for sheet in range(count)], (-1, 4))
    slots[~large] = np.reshape(quarters[: len(boxes) - count], (-1, 4))
    return slots


def _extents(boxes: Floats, tile_sides: Ints) -> Ints:
    sides = boxes[:, 2:] - boxes[:, :2]
    margins = _SURROUND * np.maximum(sides, sides.mean(-1, keepdims=True))
    margins = np.maximum(margins, (tile_sides / _MAX_ZOOM - sides) / 2)
    return np.hstack([np.floor(boxes[:, :2] - margins), np.ceil(boxes[:, 2:] + margins)]).astype(int)


def _cut_out(picture: Image, extent: Ints, side: int) -> Image:
    size = extent[2:] - extent[:2]
    crop = cv2.getRectSubPix(picture, size.tolist(), (extent[:2] + (size - 1) / 2).tolist())
    tile = cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA if size.min() > side else cv2.INTER_CUBIC)
    return np.asarray(tile, np.uint8)
