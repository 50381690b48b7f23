"""Resolves a pretrained model's name to a revision and a configuration, in seconds and without torch."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub  # its attributes load on first use, which takes a third of a second

from rise_ray.inputs import InputError
from rise_ray.storage import files

Revisions = Mapping[str, str]
"""By model name: a commit, branch or tag on the hub, or the fingerprint of a local directory."""


@dataclass(frozen=True)
class PretrainedModelRef:
    name: str
    """A name on the hub, or a directory's absolute path."""
    revision: str
    """The hub's commit, or the directory's fingerprint."""
    config: dict[str, Any]


def is_local_model(name: str) -> bool:
    return os.path.isdir(os.path.expanduser(name))


def is_commit(revision: str) -> bool:
    return re.fullmatch("[0-9a-f]{40}", revision) is not None


def resolve_model(name: str, field: str, revision: str | None = None) -> PretrainedModelRef:
    """Read the configuration of `name`, the value of the setting `field`, at `revision` or else the latest one."""
    if is_local_model(name):
        name = files.resolve(name)
        config_path = Path(name, "config.json")
        revision = revision or json.dumps(files.listing(name))
    else:
        config_path = _download_config(name, field, revision)
        revision = config_path.parent.name
    try:
        return PretrainedModelRef(name, revision, json.loads(config_path.read_bytes()))
    except (OSError, ValueError):
        raise InputError(
            f"{field}: {name} has no readable config.json: name a directory that `save_pretrained` wrote"
        ) from None


def list_cached_commits(name: str) -> list[str]:
    """Return the commits of the hub model `name` that this machine has downloaded."""
    from huggingface_hub import constants

    snapshots = Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}", "snapshots")
    return sorted(path.name for path in snapshots.glob("*"))


def iterate_hub_commits(name: str) -> Iterator[str]:
    """Yield the commits of `name`, newest first, or none if the hub does not list them."""
    with suppress(Exception):  # the errors of the hub's HTTP client share no base class with its own
        yield from (commit.commit_id for commit in huggingface_hub.list_repo_commits(name))


def _download_config(name: str, field: str, revision: str | None) -> Path:
    from huggingface_hub.errors import EntryNotFoundError, GatedRepoError, HfHubHTTPError, HFValidationError

    try:
        return Path(huggingface_hub.hf_hub_download(name, "config.json", revision=revision))
    except GatedRepoError:
        problem = f"is gated: ask for access at https://huggingface.co/{name}, then run `hf auth login`"
    except HFValidationError:
        problem = "is neither a local directory nor a name like owner/model: correct it"
    except (HfHubHTTPError, EntryNotFoundError) as error:
        at_revision = f" at revision {revision}" if revision else ""
        cause = str(error).strip().splitlines()[0]
        problem = f"cannot be downloaded from the hub{at_revision} ({cause}): check the name and the network"
    raise InputError(f"{field}: {name} {problem}")
