"""Questions trained a second by real SmolVLM-256M, against LLaMA-Factory on `rise export --to llamafactory`.

    python -m venv lf && lf/bin/pip install llamafactory==0.9.5
    .venv/bin/python tests/benchmarks/_llamafactory.py lf/bin/python

Ours is the run of `training.py`. LLaMA-Factory costs the same for a question in every epoch, so after a step to warm up
it is timed on the same 12 questions as the plain loop. Its loading and tokenising are not timed, and its activation
checkpointing is off, as ours is on a CPU. Its first loss must be ours, which shows that both read the same data.
"""

import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import torch
from _clips import MODEL, in_the_mix, simulated_samples
from training import MICRO_BATCH, SUBSET, our_run, packed_step

from rise_ray.formats.shards import Index, write_shard
from rise_ray.vlm.access import check_access
from rise_ray.vlm.model import Model
from rise_ray.vlm.settings import ModelSettings


def their_steps(python, folder, sample, bfloat16):
    Index(shards=[write_shard(f"{folder}/shards", "train", [sample])]).write(f"{folder}/shards")
    rise = Path(sys.executable).with_name("rise")
    subprocess.run([rise, "export", folder, "--to", "llamafactory", "--out", f"{folder}/data"], check=True)
    settings = {
        "model_name_or_path": MODEL["name"],
        "dataset_dir": f"{folder}/data",
        "dataset": "rise_train",
        "cutoff_len": 8192,
        "do_train": True,
        "finetuning_type": "lora",
        "lora_rank": 8,
        "lora_alpha": 16,
        "per_device_train_batch_size": MICRO_BATCH,
        "num_train_epochs": 1,
        "disable_shuffling": True,
        "disable_gradient_checkpointing": True,
        "bf16": bfloat16,
        "use_cpu": True,
        "logging_steps": 1,
        "report_to": "none",
        "output_dir": f"{folder}/out",
    }
    subprocess.run([python, Path(__file__).with_name("_llamafactory_driver.py"), json.dumps(settings)], check=True)
    return json.loads(Path(folder, "out/steps.json").read_text())


def main(folder, python):
    settings, samples = ModelSettings(**MODEL), simulated_samples(f"{folder}/scene")
    model, first = Model(check_access(settings)[0], settings, "cpu"), samples[0]
    subset = [first.clip.questions[place] for place in in_the_mix(first.clip.questions, SUBSET)]
    clip = first.clip.model_copy(update={"questions": subset[-MICRO_BATCH:] + subset})
    steps = their_steps(python, f"{folder}/theirs", replace(first, clip=clip), model.dtype == torch.bfloat16)
    loss = packed_step(model, first, subset[-MICRO_BATCH:])[0]
    theirs = {clock: SUBSET / (steps[-1][clock] - steps[0][clock]) for clock in ("wall", "cpu")}
    print(f"LLaMA-Factory: {theirs} questions a second; its first loss is {steps[0]['loss']}, ours {loss}", flush=True)
    assert len(steps) == 1 + SUBSET // MICRO_BATCH
    assert abs(loss / steps[0]["loss"] - 1) < 0.05

    record, ours = our_run(folder, settings, samples)
    figures = {"precision": record["precision"], "threads": torch.get_num_threads()}
    figures |= {"questions_per_second": ours, "their_questions_per_second": theirs}
    print(json.dumps(figures | {"ratio": {clock: ours[clock] / theirs[clock] for clock in ours}}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch, sys.argv[1])
