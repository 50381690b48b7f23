"""A release: a frozen, versioned copy of the dataset with its licence."""

import hashlib
import json
import re
from collections.abc import Collection
from dataclasses import replace

from rise_ray.formats.questions import ANSWER_FIELDS, Clip
from rise_ray.formats.shards import SPLITS, Index, Shard, read_clips, read_shard, sample_key, write_shard
from rise_ray.inputs import InputError
from rise_ray.qa.card import CARD_NAME, plain
from rise_ray.storage import files

_RECORD = "release.json"
_IMPLIED = {
    "traffic_density",  # by the number of refs in its area
    "motion_state",  # by the questions that are put only about a moving road user, or a standing one
}


def export_release(shards: str, out: str, *, version: str, licence: str, hide_test_answers: bool = False) -> list[str]:
    """Writes `out`/`version`, and gives the folders written. `licence` is the path of the licence's text.

    Hidden answers go to `out`/`version`-answers, as the Q.jsonl that `rise score` takes.
    """
    if not re.fullmatch(r"[A-Za-z0-9][\w.+-]{0,60}", version) or version.endswith("-answers"):
        raise InputError(f"--version {version!r}: cannot name a release's folder: write it as 1.0.0")
    index, terms, folder = Index.read(shards), files.read_bytes(licence), files.join(out, version)
    if not terms.strip():
        raise InputError(f"{licence}: is empty: put the licence's text in it")
    record = {
        "format_version": 1,
        "version": version,
        "source": {split: index.checksum(split) for split in SPLITS},
        "licence_sha256": hashlib.sha256(terms).hexdigest(),
        "test_answers": not hide_test_answers,
    }
    folders = [folder, f"{folder}-answers"] if hide_test_answers else [folder]
    if files.exists(path := files.join(folder, _RECORD)):
        if json.loads(files.read_bytes(path)) != record:
            raise InputError(f"{folder}: this version is released already, with other content: give a new --version")
        return folders

    # An export that was interrupted has no record yet, and may have left these two.
    for name, start in ((CARD_NAME, files.read_bytes(files.join(shards, CARD_NAME))), ("LICENSE", terms)):
        if files.exists(existing := files.join(folder, name)) and not files.read_bytes(existing).startswith(start):
            raise InputError(f"{existing}: is not from this release, which would replace it: name another --out")
    left_out = _given_away(shards) if hide_test_answers else set()
    copies = [_copy(shards, s, folder, hide_test_answers and s.split == "test", left_out) for s in index.shards]
    for target in folders:
        _write_questions(shards, files.join(target, "Q.jsonl"), hide_test_answers and target == folder, left_out)
    about = (
        f"\n## Release\n\nVersion {version}, under the terms in `LICENSE`. `Q.jsonl` lists the test questions, each "
        f"with its sample's `key`.{' Their answers are withheld, there and in the shards.' * hide_test_answers}\n"
    )
    if left_out:
        about += (
            "\nA sample's other questions would give away the answers of these types, so this release's test split "
            f"leaves them out, though the tables above count them: {', '.join(map(plain, sorted(left_out)))}. "
            "Put each question to a model on its own, since which others are asked is a hint too.\n"
        )
    files.write_bytes(files.join(folder, CARD_NAME), files.read_bytes(files.join(shards, CARD_NAME)) + about.encode())
    files.write_bytes(files.join(folder, "LICENSE"), terms)
    Index(shards=copies, quality=index.quality).write(folder)
    files.write_bytes(path, json.dumps(record, indent=1).encode())
    return folders


def _given_away(shards: str) -> set[str]:
    """The test split's types whose answers can be read from other questions. Whole types go, or what stayed would
    be known to differ from the refs. An interaction's boxes are refs too, but that does not tell who interacts."""
    types = set()
    for clip in read_clips(shards, "test"):
        refs = {ref for question in clip.questions for ref in question.refs}
        for question in clip.questions:
            copies_refs = question.format in ("boxes", "lines") and not refs.isdisjoint(question.answer)
            if copies_refs or question.type in _IMPLIED:
                types.add(question.type)
    return types


def _without(types: Collection[str], clip: Clip) -> Clip:
    return clip.model_copy(update={"questions": [q for q in clip.questions if q.type not in types]})


def _copy(shards: str, shard: Shard, folder: str, hide: bool, left_out: Collection[str]) -> Shard:
    path = files.join(shards, shard.path)
    if hashlib.sha256(content := files.read_bytes(path)).hexdigest() != shard.sha256:
        raise InputError(f"{path}: does not match its checksum: delete it and run `rise qa`")
    if hide:
        samples = (replace(sample, clip=_without(left_out, sample.clip)) for sample in read_shard(path))
        return write_shard(folder, shard.split, samples, answers=False)
    files.write_bytes(files.join(folder, shard.path), content)
    return shard


def _write_questions(shards: str, path: str, hide: bool, left_out: Collection[str]) -> None:
    with files.create(path) as file:
        for clip in read_clips(shards, "test"):
            key = sample_key(clip.intersection, clip.recording, clip.camera, clip.start)
            for question in _without(left_out, clip).questions:
                line = question.model_dump(exclude=ANSWER_FIELDS if hide else None) | {"key": key}
                file.write(json.dumps(line).encode() + b"\n")
