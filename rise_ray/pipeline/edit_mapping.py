"""`rise rename-edits`: gives the edits, the split and the recorded footage of one id to another."""

from urllib.parse import unquote

from rise_ray.editing.entries import roots
from rise_ray.editing.renaming import Rename, apply_moves, plan_moves
from rise_ray.inputs import InputError
from rise_ray.pipeline.fingerprints import HashingPolicy
from rise_ray.pipeline.session import open_context
from rise_ray.qa.splits import read_saved_splits, save_new_splits
from rise_ray.run_metadata import read_required_metadata
from rise_ray.storage.run_directory import RunDirectory, encode_id_path
from rise_ray.storage.run_lock import acquire_run_lock


def move_edits(directory: RunDirectory, rename: Rename) -> int:
    """Return the number of edits that were moved."""
    read_required_metadata(directory)
    if not rename.new_id:
        raise InputError("--to: is empty: give the new id")
    with acquire_run_lock(directory):
        context, migration = open_context(directory, read_required_metadata(directory), HashingPolicy.ALWAYS)
        metadata = migration.metadata
        moves = plan_moves(roots(directory.root, metadata.manifests), rename)
        if not moves:
            raise InputError(f"{directory.path('reviews')}: has no edits that this would move: check the ids")
        context.fingerprints.save()
        apply_moves(moves)
        splits = read_saved_splits(directory.split)
        if rename.recording is None and rename.camera is None and rename.intersection in splits:
            save_new_splits(directory.split, {rename.new_id: splits[rename.intersection]})
        new_names = {
            name: encode_id_path(*rename.apply_to_ids([unquote(part) for part in name.split("/")]))
            for name in metadata.footage
        }
        kept = {name: content for name, content in metadata.footage.items() if new_names[name] == name}
        moved = {new_names[name]: content for name, content in metadata.footage.items() if name not in kept}
        metadata.model_copy(update={"footage": kept | moved}).write(directory)
    return len(moves)
