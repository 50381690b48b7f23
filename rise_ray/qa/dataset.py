"""Joins the recordings' parts into the dataset: balanced questions with people's edits, shards, card and index."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import batched, compress, groupby
from typing import Any, NamedTuple

import numpy as np
from pydantic import TypeAdapter, ValidationError

from rise_ray.formats.questions import Clip, Question
from rise_ray.formats.shards import SPLITS, Entry, Index, Sample, Shard, Split, read_sample, write_shard
from rise_ray.formats.verdicts import Place
from rise_ray.qa.balance import Offers, choose, hold
from rise_ray.qa.card import CARD_NAME, Tally, card
from rise_ray.qa.catalogue import question_types
from rise_ray.qa.parts import Part, read_records, read_spares
from rise_ray.qa.review.docket import Docket
from rise_ray.qa.review.sheets import Sheet, digest_of
from rise_ray.qa.settings import QaSettings
from rise_ray.qa.splits import Sides
from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory

VERSION = 2
_SAMPLES_A_SHARD = 64  # about 100 MB at 1080p
_RECIPES = TypeAdapter(dict[str, Shard])


class _Planned(NamedTuple):
    """A sample, and where its pictures lie."""

    clip: Clip
    source: str
    shard: Shard
    entry: Entry


def write_dataset(
    part_folders: Sequence[str], sides: Sides, settings: QaSettings, run: RunDirectory
) -> tuple[Index, list[str]]:
    """Each split is balanced on its own, so nothing on the test side changes a training shard.

    Also gives a line for each question whose edits are doubtful, in conflict or no longer apply.
    """
    read = ((source, Part.read(source)) for source in part_folders)
    parts = dict(sorted(read, key=lambda pair: (pair[1].intersection, pair[1].recording)))
    docket, packer = Docket(run, settings), _Packer(run)
    tally: Tally = Counter()
    for split in SPLITS:
        own = {
            at: part for at, part in parts.items() if sides.by_clip or sides.intersections[part.intersection] == split
        }
        samples = _Side(own, sides, split, settings, docket).samples()
        for _, of_site in groupby(samples, lambda sample: sample.clip.intersection):
            for some in batched(of_site, _SAMPLES_A_SHARD, strict=False):
                packer.pack(split, some)
                tally.update((q.type, q.scope, q.format, split) for sample in some for q in sample.clip.questions)
    quality, unapplied = docket.close()
    index = Index(shards=packer.close(), quality=quality)
    text = card(index, tally, list(parts.values()), sides, settings)
    files.write_bytes(files.join(run.shards, CARD_NAME), text.encode())
    index.write(run.shards)
    return index, unapplied


@dataclass
class _Side:
    parts: Mapping[str, Part]
    """By folder."""
    sides: Sides
    split: Split
    settings: QaSettings
    docket: Docket

    def samples(self) -> Iterator[_Planned]:
        """The clips are read twice, so that only a few numbers of each question are ever held.

        Balancing does not see the edits, so an edit changes its own question and no other.
        """
        fixed = {kind.name for kind in question_types(self.settings) if kind.fixed}
        reviewed: list[bool] = []
        spares: dict[Place, list[Question]] = {}
        offers, most = Offers.of(self._matched(reviewed, spares), fixed), self.settings.questions_per_sample
        taken = np.array([len(some) for some in spares.values()], int)
        asked, at = hold(offers, choose(offers, most), np.array(reviewed, bool), taken, most), 0
        for source, part in self.parts.items():
            pictures = {entry.key: (shard, entry) for shard in Index.read(source).shards for entry in shard.samples}
            rivals = {f.id: f.geometry if self.settings.answers == "model" else f.model for f in part.flags}
            for _, place, offer in self._offered(source):
                chosen = list(compress(offer["questions"], asked[at : (at := at + len(offer["questions"]))]))
                sheet = Sheet(
                    questions=chosen + spares[place],
                    masks=offer.pop("masks"),
                    paths=offer.pop("paths"),
                    rivals={question["id"]: rivals[question["id"]] for question in chosen if question["id"] in rivals},
                )
                if questions := self.docket.publish(place, self.split, sheet):
                    clip = Clip(**offer | {"questions": []}).model_copy(update={"questions": questions})
                    yield _Planned(clip, source, *pictures[place.key])
            self.docket.file(self.split)

    def _offered(self, source: str) -> Iterator[tuple[int, Place, dict[str, Any]]]:
        """With each clip's line in its part."""
        for line, clip in enumerate(read_records(source)):
            if self.sides.of(clip["intersection"], clip["recording"], clip["start"]) == self.split:
                questions = [q for q in clip["questions"] if self.split == "train" or q["format"] != "text"]
                place = Place.at(clip["intersection"], clip["recording"], clip["camera"], clip["start"])
                yield line, place, clip | {"questions": questions}

    def _matched(self, reviewed: list[bool], spares: dict[Place, list[Question]]) -> Iterator[dict[str, Any]]:
        """The offered clips. Notes which of their questions are reviewed, and the reviewed ones that they lack."""
        for source in self.parts:
            lines = enumerate(read_spares(source))
            for line, place, clip in self._offered(source):
                ids, spares[place] = set[str](), []
                if place in self.docket.histories:
                    parse = next(parse for number, parse in lines if number == line)
                    ids, spares[place] = self.docket.twins(place, clip["questions"], clip["masks"], parse)
                reviewed += [question["id"] in ids for question in clip["questions"]]
                yield clip


class _Packer:
    """Writes shards, but not those that are there already: a few edits do not copy every picture again."""

    def __init__(self, run: RunDirectory) -> None:
        self._folder, self._path, self._there = run.shards, run.work("recipes.json"), files.listing(run.shards)
        self._made: dict[str, Shard] = {}
        self._earlier: dict[str, Shard] = {}
        with suppress(FileNotFoundError, ValidationError):
            self._earlier = _RECIPES.validate_json(files.filesystem(run.root).cat_file(self._path))

    def pack(self, split: Split, samples: Sequence[_Planned]) -> None:
        recipe = digest_of(
            repr([VERSION, split, *((s.clip.model_dump_json(), s.shard.sha256) for s in samples)]).encode()
        )
        shard = self._earlier.get(recipe)
        if shard is None or shard.path not in self._there:
            whole = (Sample(s.entry.key, read_sample(s.source, s.shard, s.entry).images, s.clip) for s in samples)
            shard = write_shard(self._folder, split, whole)
        self._made[recipe] = shard

    def close(self) -> list[Shard]:
        files.write_bytes(self._path, _RECIPES.dump_json(self._made))
        return list(self._made.values())
