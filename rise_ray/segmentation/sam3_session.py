"""SAM3's video session, made to last: it takes frames one at a time and holds only what later frames will read.

It reaches into the state of transformers' session, which has no interface for forgetting.
"""

import sys
from typing import Any

import torch
from transformers import Sam3VideoModel
from transformers.models.sam3_video.modeling_sam3_video import Sam3VideoInferenceSession, Sam3VideoSegmentationOutput

_MEMORIES = ("maskmem_features", "maskmem_pos_enc")


class BoundedSession(Sam3VideoInferenceSession):
    def __init__(self, model: Sam3VideoModel, memory_device: torch.device) -> None:
        """The objects' memories of past frames wait on `memory_device`."""
        device = model.device
        super().__init__(
            inference_device=device, inference_state_device=device, video_storage_device=device, dtype=model.dtype
        )
        self._model, self._memory_device = model, memory_device
        self.steps = 0

    @property
    def num_frames(self) -> int:
        """The model takes this for the video's length, which is open, and not for the number of frames held."""
        return sys.maxsize

    def step(self, pixels: torch.Tensor) -> Sam3VideoSegmentationOutput:
        """Runs the model on the next frame. Its output's `removed_obj_ids` are new, and were never real objects."""
        # Given the frame as an argument, the model would be streaming, and would keep duplicates and phantoms.
        self.add_new_frame(pixels, self.steps)
        self.removed_obj_ids = set()
        output: Sam3VideoSegmentationOutput = self._model(inference_session=self, frame_idx=self.steps)
        self.obj_ids = [self.obj_idx_to_id(index) for index in range(self.get_obj_num())]
        for number in self.removed_obj_ids:
            self.retire(number)
        self.forget()
        self.steps += 1
        return output

    def remove_object(self, obj_id: int, strict: bool = False) -> None:
        """Put off to the end of the step. In the middle of one, it gives each later object its neighbour's mask."""

    def retire(self, number: int) -> None:
        """Stops following an object. Left alone, the model searches for one that has gone until the video ends."""
        super().remove_object(number)
        tables: list[dict[int, Any]] = [self.obj_id_to_score, self.obj_id_to_last_occluded, self.obj_first_frame_idx]
        for table in (*tables, self.unmatched_frame_inds, self.trk_keep_alive):
            table.pop(number, None)
        for pair in [pair for pair in self.overlap_pair_to_frame_inds if number in pair]:
            del self.overlap_pair_to_frame_inds[pair]

    def forget(self) -> None:
        """Drops what no later frame reads, so masks are the same as without it."""
        for index in range(self.get_obj_num()):
            self._forget_outputs(self.output_dict_per_obj[index])
            self.frames_tracked_per_obj[index].clear()
            self.mask_inputs_per_obj[index].clear()
        self.processed_frames = None
        self.cache.clear_all()
        self.obj_id_to_tracker_score_frame_wise.clear()
        self.suppressed_obj_ids.clear()
        for frames in (*self.unmatched_frame_inds.values(), *self.overlap_pair_to_frame_inds.values()):
            del frames[max(self._model.hotstart_unmatch_thresh, self._model.hotstart_dup_thresh) :]  # only counted

    def _forget_outputs(self, outputs: dict[str, dict[int, dict[str, torch.Tensor]]]) -> None:
        """A frame reads the memories of the last few frames and conditioning frames, and rather more pointers."""
        config = self._model.tracker_model.config
        plain, conditioning = outputs["non_cond_frame_outputs"], outputs["cond_frame_outputs"]
        plain.pop(self.steps - max(config.max_object_pointers_in_encoder, config.num_maskmem), None)
        anchors = sorted(conditioning)[-config.max_cond_frame_num if config.max_cond_frame_num > 0 else 0 :]
        for frames in (plain, conditioning):
            for frame, output in frames.items():
                kept = {"object_pointer": output["object_pointer"]}
                if frame > self.steps - config.num_maskmem or frame in anchors:
                    # A new memory is a view that would keep every other object's alive.
                    kept |= {key: output[key].to(self._memory_device, copy=frame == self.steps) for key in _MEMORIES}
                frames[frame] = kept
