"""What a killed training run needs to go on, and its TensorBoard logs."""

import io
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from tensorboardX import SummaryWriter  # type: ignore[import-untyped]

from rise_ray.storage import files


@dataclass
class Progress:
    """The order of the questions follows from the settings, so the number of steps is the position in the data."""

    history: list[dict[str, float]] = field(default_factory=list)
    """The figures of each finished step."""
    logged: int = 0
    """How many of them this process has written to the logs."""


class Checkpoint:
    def __init__(self, folder: str, key: str, optimizer: torch.optim.Optimizer) -> None:
        """The file is named by `key`, so other settings or data never meet it."""
        self._folder, self._name, self._optimizer = folder, f"{key}.pt", optimizer
        self._weights = optimizer.param_groups[0]["params"]

    def restore(self) -> Progress:
        path = files.join(self._folder, self._name)
        if not files.exists(path):
            return Progress()
        state: dict[str, Any] = torch.load(io.BytesIO(files.read_bytes(path)), map_location="cpu")
        for weight, saved in zip(self._weights, state["weights"], strict=True):
            weight.data.copy_(saved)
        self._optimizer.load_state_dict(state["optimizer"])
        return Progress(state["history"])

    def save(self, progress: Progress) -> None:
        state = {"weights": self._weights, "optimizer": self._optimizer.state_dict(), "history": progress.history}
        buffer = io.BytesIO()
        torch.save(state, buffer)
        files.write_bytes(files.join(self._folder, self._name), buffer.getvalue())


def write_logs(folder: str, progress: Progress) -> None:
    """One new event file for the steps since the last, since an object in S3 cannot be appended to."""
    if not progress.logged:
        for name in files.listing(folder):  # of other settings, or with steps that were lost
            files.remove(files.join(folder, name))
    with tempfile.TemporaryDirectory() as local:
        with SummaryWriter(local) as writer:
            for step, figures in enumerate(progress.history[progress.logged :], progress.logged + 1):
                for tag, value in figures.items():
                    if tag != "time":
                        writer.add_scalar(tag, value, step, figures["time"])
        path = files.join(folder, f"events.out.tfevents.{progress.logged:010d}")
        files.write_bytes(path, next(Path(local).iterdir()).read_bytes())
    progress.logged = len(progress.history)
