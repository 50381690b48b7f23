"""A Hugging Face cache directory that serves as the hub when the client is offline."""

import shutil
from pathlib import Path


def publish_model(cache_directory, name, commit, model_directory):
    """Add `model_directory` as `commit` of the repository `name`, and point `main` at it."""
    repository = Path(cache_directory, f"models--{name.replace('/', '--')}")
    shutil.copytree(model_directory, repository / "snapshots" / commit)
    (repository / "refs").mkdir(exist_ok=True)
    (repository / "refs" / "main").write_text(commit)
