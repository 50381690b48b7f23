"""Hashes of files' content. Large media files are sampled, so that hashing takes milliseconds on a disk."""

import hashlib
from collections.abc import Sequence

from rise_ray.storage import files

MAX_UNSAMPLED_BYTES = 8 << 20
SAMPLE_BLOCK_COUNT = 16
SAMPLE_BLOCK_BYTES = 64 << 10


def hash_file(path: str, size: int, *, allow_sampling: bool) -> str:
    """Hash the file of `size` bytes at `path`.

    Sampling reads evenly spaced blocks, including the first and the last. It suits compressed media and model weights,
    where an edit changes the size or most bytes. It is always safe for gzip, whose last block has a checksum.
    """
    filesystem = files.filesystem(path)
    digest = hashlib.sha256(f"{size}:".encode())
    if size <= MAX_UNSAMPLED_BYTES:
        digest.update(filesystem.cat_file(path))
    elif allow_sampling or path.lower().endswith(".gz"):
        for offset in select_evenly(range(size - SAMPLE_BLOCK_BYTES + 1), SAMPLE_BLOCK_COUNT):
            digest.update(filesystem.cat_file(path, start=offset, end=offset + SAMPLE_BLOCK_BYTES))
    else:
        with files.open_file(path) as file:
            while block := file.read(files.READ_AHEAD):
                digest.update(block)
    return digest.hexdigest()[:32]


def select_evenly[Item](items: Sequence[Item], max_count: int) -> list[Item]:
    """Return at most `max_count` evenly spaced `items`, including the first and the last."""
    if len(items) <= max_count:
        return list(items)
    return [items[index * (len(items) - 1) // (max_count - 1)] for index in range(max_count)]
