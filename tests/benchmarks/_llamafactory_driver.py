"""Runs in LLaMA-Factory's environment: trains on an export, and writes each step's times and loss to OUTPUT/steps.json.

LLaMA-Factory 0.9.5 does not know SmolVLM, so its chat template and the parts to freeze are registered here.
"""

import json
import sys
import time
from pathlib import Path

from llamafactory.data.formatter import EmptyFormatter, StringFormatter
from llamafactory.data.mm_plugin import BasePlugin
from llamafactory.data.template import register_template
from llamafactory.model.model_utils.visual import _register_composite_model
from llamafactory.train.tuner import run_exp
from transformers import TrainerCallback


class OneTile(BasePlugin):
    def process_messages(self, messages, images, videos, audios, processor):
        edge = "<fake_token_around_image>"
        tile = f"{edge}<global-img>{'<image>' * processor.image_seq_len}{edge}"
        return [message | {"content": message["content"].replace("<image>", tile)} for message in messages]

    def get_mm_inputs(self, images, videos, audios, imglens, vidlens, audlens, batch_ids, processor):
        processor.image_processor.do_image_splitting = processor.image_processor.do_resize = False
        return self._get_mm_inputs(images, videos, audios, processor, imglens)


class Stopwatch(TrainerCallback):
    def __init__(self):
        self.steps = []

    def on_log(self, args, state, control, logs, **_):
        if "loss" in logs:
            self.steps.append({"wall": time.perf_counter(), "cpu": time.process_time(), "loss": float(logs["loss"])})
            Path(args.output_dir, "steps.json").write_text(json.dumps(self.steps))


if __name__ == "__main__":
    _register_composite_model("idefics3", ["model.connector"], ["vision_model"], ["text_model", "lm_head"])
    register_template(
        "smolvlm",
        format_user=StringFormatter(slots=["User:{{content}}<end_of_utterance>\nAssistant:"]),
        format_assistant=StringFormatter(slots=[" {{content}}<end_of_utterance>"]),
        format_prefix=EmptyFormatter(slots=["<|im_start|>"]),
        mm_plugin=OneTile("<image>", None, None),
    )
    run_exp(json.loads(sys.argv[1]) | {"template": "smolvlm"}, [Stopwatch()])
