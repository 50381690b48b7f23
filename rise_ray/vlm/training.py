"""The training loop of one worker. Workers that have joined a `torch.distributed` group divide each step."""

import json
import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from itertools import islice

import torch
import torch.distributed as distributed
from torch import Tensor

from rise_ray.formats.shards import Index
from rise_ray.inputs import InputError
from rise_ray.storage import files
from rise_ray.vlm import memory
from rise_ray.vlm.checkpoint import Checkpoint, Progress, write_logs
from rise_ray.vlm.dataset import Stored, divide
from rise_ray.vlm.features import Features
from rise_ray.vlm.job import RECORD_NAME, Job
from rise_ray.vlm.lora import add_lora, losses, save_adapter
from rise_ray.vlm.model import Model
from rise_ray.vlm.schedule import Step, count_steps, schedule, share

WARM_UP = 0.1  # of the steps, as in LLaMA-Factory's examples
GRADIENT_LIMIT = 1.0  # on the norm: the default of transformers, which LLaMA-Factory keeps
GIB = 2**30

Tell = Callable[[int | str], None]
"""Takes the number of finished steps, or a line for the user."""


def rate_factor(step: int, steps: int) -> float:
    """Of the peak learning rate, at a step counted from 0. It is never 0, so no step's questions are wasted."""
    warm = math.ceil(WARM_UP * steps)
    if step < warm:
        return (step + 1) / warm
    return (1 + math.cos(math.pi * (step + 1 - warm) / (steps + 1 - warm))) / 2


class Trainer:
    def __init__(self, job: Job, device: str | torch.device, tell: Tell = lambda news: None) -> None:
        self._job, self._tell = job, tell
        self._rank, self._workers = 0, 1
        if distributed.is_initialized():
            self._rank, self._workers = distributed.get_rank(), distributed.get_world_size()
        self._samples, self._held = divide(Index.read(job.shards), job.train)
        self._sizes = [stored.entry.questions for stored in self._samples]
        self._steps = count_steps(sum(self._sizes), job.train)
        self._model = Model(job.variant.source, job.model, device)
        self._tuned = add_lora(self._model, job.train)
        if self._model.device.type == "cuda":
            self._model.decoder.activation_checkpointing_enable({"use_reentrant": False})
            self._model.decoder.train()
        self._check_size()
        self._model.place()
        self._weights = [weight for weight in self._tuned.parameters() if weight.requires_grad]
        self._optimizer = torch.optim.AdamW(self._weights, weight_decay=0.0, fused=True)
        self._features = Features(self._model, job.shards, job.variant.frames, job.train.cache_gib * GIB)

    def run(self) -> None:
        """Trains from the last checkpoint, if there is one, and writes the adapter."""
        settings, logs = self._job.train, files.join(self._job.adapter, "tensorboard")
        checkpoint = Checkpoint(self._job.scratch, self._job.key, self._optimizer)
        progress, saved = checkpoint.restore(), time.monotonic()
        first, epoch = len(progress.history), math.ceil(sum(self._sizes) / settings.batch_questions)
        if first:
            self._tell(f"resuming after step {first}")
        with closing(self._features):
            for done, step in enumerate(islice(schedule(self._sizes, settings), first, None), first + 1):
                start = time.monotonic()
                figures = self._step(step, settings.learning_rate * rate_factor(done - 1, self._steps))
                figures["seconds"] = time.monotonic() - start
                if self._held and (done % epoch == 0 or done == self._steps):
                    figures["validation_loss"] = self._validate()
                progress.history.append(figures | {"time": time.time()})
                if self._rank == 0 and time.monotonic() - saved >= settings.checkpoint_seconds:
                    write_logs(logs, progress)
                    checkpoint.save(progress)
                    saved = time.monotonic()
                self._tell(done)
        if self._rank == 0:
            write_logs(logs, progress)
            save_adapter(self._tuned, self._job.adapter)
            self._write_record(progress, first)

    def _step(self, step: Step, rate: float) -> dict[str, float]:
        """The loss is the mean over all the step's answer tokens, however they fall to workers and passes."""
        mine = share(step, self._rank, self._workers)
        totals = self._sum_losses((self._samples[sample], numbers) for sample, numbers in mine.items())
        gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in self._weights]
        summed = self._over_workers(torch.cat([totals, *(gradient.flatten() for gradient in gradients)]))
        loss, gradient = float(summed[0] / summed[1]), summed[2:] / summed[1]
        norm = float(gradient.norm())
        if not math.isfinite(loss + norm):
            raise InputError("train.learning_rate: the loss is no longer a finite number: lower the learning rate")
        gradient *= min(1.0, GRADIENT_LIMIT / (norm + 1e-6))
        for weight, part in zip(self._weights, gradient.split([w.numel() for w in self._weights]), strict=True):
            weight.grad = part.view_as(weight)
        self._optimizer.param_groups[0]["lr"] = rate
        self._optimizer.step()
        self._optimizer.zero_grad()
        return {"loss": loss, "gradient_norm": norm, "learning_rate": rate, "questions": sum(map(len, step))}

    @torch.no_grad()
    def _validate(self) -> float:
        mine = self._held[self._rank :: self._workers]
        loss, tokens = self._over_workers(self._sum_losses((held, range(held.entry.questions)) for held in mine))
        return float(loss / tokens)

    def _sum_losses(self, work: Iterable[tuple[Stored, Sequence[int]]]) -> Tensor:
        """The loss and the number of answer tokens. Gradients add up in the weights, if they are on."""
        totals = torch.zeros(2, device=self._model.device)
        for stored, numbers in work:
            prefix, questions = self._features.get(stored)
            asked = [questions[number] for number in numbers]
            for loss, tokens in losses(self._model, prefix, asked, self._job.train.spell_choices):
                if torch.is_grad_enabled():
                    loss.backward()
                totals[0] += loss.detach()
                totals[1] += tokens
        return totals

    def _over_workers(self, values: Tensor) -> Tensor:
        if self._workers > 1:
            distributed.all_reduce(values)
        return values

    def _check_size(self) -> None:
        model, stored = self._model, self._samples[0]
        frames = stored.read(self._job.shards).images[: self._job.variant.frames]
        prefix = model.inputs(frames)["input_ids"].shape[1]
        model.check_length(prefix, 1)
        need, have = memory.estimate(model, prefix) / GIB, memory.capacity(model.device) / GIB
        sizes = f"a clip's frames take {prefix} tokens, and training up to {need:.1f} of {have:.1f} GiB"
        if need > have:
            raise InputError(f"model.pixels: {sizes} on {model.device}: lower it, or name a smaller model.name")
        self._tell(f"{sizes} on {model.device}, in {str(model.dtype).removeprefix('torch.')}")

    def _write_record(self, progress: Progress, resumed: int) -> None:
        job, history = self._job, progress.history
        trained = sum(int(figures["questions"]) for figures in history)
        record: Mapping[str, object] = {
            "format_version": 1,
            "model": job.variant.source.name,
            "revision": self._model.revision,
            "frames": job.variant.frames,
            "pixels": job.model.pixels,
            "precision": str(self._model.dtype).removeprefix("torch."),
            "settings": job.train.model_dump(),
            "workers": self._workers,
            "steps": len(history),
            "resumed_after_step": resumed,
            "questions": sum(self._sizes),
            "questions_trained": trained,
            "questions_left_out": max(0, sum(self._sizes) - trained),
            "validation_intersections": sorted({stored.entry.intersection for stored in self._held}),
            "vision_passes": self._features.encoded,
            "step_seconds": [round(figures["seconds"], 3) for figures in history],
            "losses": [figures["loss"] for figures in history],
            "validation_losses": [figures["validation_loss"] for figures in history if "validation_loss" in figures],
        }
        files.write_bytes(files.join(job.adapter, RECORD_NAME), json.dumps(record, indent=1).encode())
