"""Which side of the dataset each intersection is on. A choice is saved, and adding intersections never moves one."""

from collections import Counter
from collections.abc import Mapping
from typing import Literal

from rise_ray.formats.shards import Split
from rise_ray.inputs import InputError, Strict, parse_yaml, validate
from rise_ray.qa.checks import has_questions
from rise_ray.qa.drafts import draw
from rise_ray.qa.road import Road
from rise_ray.qa.settings import SplitSettings
from rise_ray.recordings.manifest import Manifest
from rise_ray.storage import files

HELD_OUT = 5  # one in so many


class Sides(Strict):
    intersections: dict[str, Split]
    by_clip: bool = False
    """The paper's ablation: each moment goes to a side at random, with all of its views."""

    def of(self, intersection: str, recording: str, start: float) -> Split:
        if self.by_clip:
            return "train" if int(draw(intersection, recording, round(start * 1000)), 16) % HELD_OUT else "test"
        return self.intersections[intersection]

    @property
    def advice(self) -> str | None:
        """What a benchmark still needs."""
        missing = {"train", "test"} - set(self.intersections.values())
        if self.by_clip or not missing:
            return None
        if not self.intersections:
            return "No view has pictures, so there are no questions: give the views `video` or `frames`."
        if missing == {"train"}:
            return "Every intersection is held out, so none can train a model: add another one to the manifests."
        return (
            "No intersection is held out, so there is no benchmark. A benchmark needs two intersections or more, as "
            "it scores a model on one that it has never seen: add another one that is not marked `split: train`."
        )


class _Saved(Strict):
    format_version: Literal[1, "1"] = 1
    intersections: dict[str, Split]


def read_saved_splits(path: str) -> dict[str, Split]:
    """Return the split of each intersection in the split.json at `path`, which may be absent."""
    return validate(_Saved, parse_yaml(files.read_bytes(path), path), path).intersections if files.exists(path) else {}


def save_new_splits(path: str, splits: Mapping[str, Split]) -> None:
    """Add to the split.json at `path` the intersections of `splits` that it lacks."""
    saved = read_saved_splits(path)
    if not splits.keys() <= saved.keys():
        record = _Saved(intersections=dict(sorted({**splits, **saved}.items())))
        files.write_bytes(path, record.model_dump_json(indent=1).encode())


def assign_sides(
    manifest: Manifest, path: str, settings: SplitSettings, known: Mapping[str, str] | None = None
) -> Sides:
    """`path` is the run's split.json, whose intersections keep their split. Folds ignore it. Nothing is written.

    An intersection without pictures has no questions, and so no side. The priors of one whose layout is `known`
    are not read.
    """
    sites = [site for site in manifest.intersections if any(map(has_questions, site.recordings))]
    layouts = {s.id: known[s.id] if known and s.id in known else Road.of(s).layout or "" for s in sites}
    order = sorted(layouts, key=lambda site: (layouts[site], draw(site)))
    if settings.fold is not None:
        if len(order) < settings.folds:
            raise InputError(f"qa.split.folds: is {settings.folds}, with {len(order)} intersections: lower it")
        return Sides(
            intersections={s: "test" if i % settings.folds == settings.fold else "train" for i, s in enumerate(order)}
        )
    saved = read_saved_splits(path)
    marked = {site.id: site.split for site in sites if site.split}
    for site, side in marked.items():
        if saved.get(site, side) != side:
            raise InputError(
                f"{path}: intersections.{site}: is {saved[site]}, but its manifest says `split: {side}`. Moving it "
                "would put trained footage into the benchmark, or the reverse: make them agree, or use a new --out"
            )
    sides: dict[str, Split] = {**saved, **marked}
    new = [site for site in order if site not in sides]
    tests = [site for site in order if sides.get(site) == "test"]
    wanted = 0 if "test" in marked.values() or len(order) == 1 else max(1, round(len(order) / HELD_OUT))
    while new and len(tests) < wanted:
        new.remove(chosen := _next_to_hold_out(new, tests, layouts))
        tests.append(chosen)
    sides |= {site: "test" if site in tests else "train" for site in (*tests, *new)}
    return Sides(intersections={site: sides[site] for site in sorted(order)}, by_clip=settings.by == "clip")


def _next_to_hold_out(new: list[str], tests: list[str], layouts: dict[str, str]) -> str:
    """One of the layout that the test side has least of, as long as the training side keeps that layout too."""
    held, every = Counter(layouts[site] for site in tests), Counter(layouts.values())
    return min(new, key=lambda s: (every[layouts[s]] - held[layouts[s]] < 2, held[layouts[s]], -every[layouts[s]]))
