"""Finds the cameras in a folder: their pictures, masks and calibration files, matched by name."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any

from rise_ray.inputs import InputError
from rise_ray.recordings.importers.imported import Imported
from rise_ray.recordings.importers.reader import EXTENSIONS, read_calibrations
from rise_ray.recordings.names import guess_time_format
from rise_ray.recordings.pictures import is_picture
from rise_ray.storage import files

_VIDEOS = re.compile(r"\.(mp4|m4v|mov|mkv|webm|avi|ts|m2?ts|mpe?g|flv|wmv|asf|dav|h?26[45])", re.IGNORECASE)
_PIECE = re.compile(  # the number of one file among a recording's: 7, part7 and north_007, but not cam_007
    r"(?:^|(?<![a-z])(?:part|seg|segment|chunk)[-_ ]?)\d+$|(?<=[-_ ])(?<!cam.)(?<!camera.)\d{3,}$", re.IGNORECASE
)
_GENERIC = (  # words in a file's name that tell no camera from another
    "cam camera calib calibration intr intrinsic intrinsics extr extrinsic extrinsics pose projection matrix info "
    "params video videos frames frame image images img part seg segment chunk masks mask occluders occluder"
)
_WHEN = re.compile(  # the part of a name that tells when it was filmed, and not where
    r"(?<!\d)(20\d\d[01]\d[0-3]\d|20\d\d([-_. ]\d\d?){2}|(\d\d?[-_. ]){2}20\d\d)(?!\d)([-_. T]\d+)*|\d*(?<![a-z])"
    r"(am|pm|morning|noon|afternoon|evening|night|(off)?peak|rush|hour|week(end)?|before|after|recording|run|session"
    r"|seq|sequence|(mid|mon|tues|wednes|thurs|fri|satur|sun|week)?day)(?![a-z])[-_ ]?\d*",
    re.IGNORECASE,
)
_NO_PLACE = re.compile(r"\d+|(north|south|n|s)?(east|west|e|w)?(bound|b)?")  # a word that names a camera or an arm
_FIRST_RECORDING = "r0"
_FEWEST_FRAMES = 10  # numbered pictures: fewer are stills, such as one of each camera
_FRAME_RATE = 10  # of numbered pictures, until a person corrects it: KITTI's and V2X-Seq's


@dataclass
class FoundCamera:
    id: str
    views: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By recording, a view as a manifest gives it."""
    occluders: str | None = None
    calibration: Imported | None = None
    sources: list[str] = field(default_factory=list)
    """The files that its calibration comes from."""


@dataclass
class FoundSite:
    folder: str
    cameras: list[FoundCamera]
    """Their paths are relative to `folder`."""
    doubts: list[str]
    """What a person must settle."""


def survey(folder: str) -> tuple[list[FoundSite], list[str]]:
    """The folder as one intersection, or its folders as one each, and then the doubts that are about them all."""
    names = [name for name in files.listing(folder) if not any(part.startswith(".") for part in name.split("/"))]
    runs = tuple(name.removesuffix("run.json") for name in names if name.endswith("/run.json"))
    names = [name for name in names if not name.startswith(runs)]  # their overlays and masks are no camera's
    if not (sites := _site_folders(names)):
        return [_site(folder, names)], []
    doubts = [
        f"check that no two of {', '.join(map(repr, sites))} are one place, which could then be both trained on and "
        "tested on: one place's folders belong in one intersection, as its recordings"
    ]
    outside = _calibrations(folder, (name for name in names if name.partition("/")[0] not in sites), doubts)
    posed = [path.lower() for path, found in outside if found.world_to_camera is not None]
    if any(not any(site.lower() in path for site in sites) for path in posed):  # one rig filmed them all
        return [_site(folder, names)], []
    doubts += [f"{path} is not used: move it into its intersection's folder, and start again" for path in dict(outside)]
    return [_site(files.join(folder, site), inside) for site, inside in sites.items()], doubts


def _site_folders(names: list[str]) -> dict[str, list[str]]:
    """The files in each top folder that has footage. Empty if those folders are cameras, or are named by times."""
    inside = defaultdict(list)
    for name in names:
        top, slash, rest = name.partition("/")
        inside[top if slash else ""].append(rest or name)
    cameras = {top: ids for top, own in inside.items() if (ids := {camera for camera, *_ in _views(own)})}
    places = {_key(_timeless(top)) for top in cameras}
    named = len(places) > 1 and not any(all(map(_NO_PLACE.fullmatch, place)) for place in places)
    several = any(len(ids) > 1 for ids in cameras.values())
    return {top: inside[top] for top in cameras} if named and several else {}


def _site(folder: str, names: list[str]) -> FoundSite:
    cameras: dict[tuple[str, ...], FoundCamera] = {}

    def camera(name: str) -> FoundCamera:
        return cameras.setdefault(_key(name), FoundCamera(name))

    def owner(path: str, name: str | None = None) -> FoundCamera:
        """The camera that a file or one of its folders is named after, or else a new one."""
        titles = [name] if name else [_stem(path), _timeless(_stem(path)), *reversed(path.split("/")[:-1])]
        likeliest = sorted(titles, key=lambda title: len(title) > 3 and title.isdecimal())  # 000001 is a picture
        known = next((title for title in likeliest if _key(title) in cameras), None)
        return camera(known or next((title for title in titles if _key(title)), titles[0]))

    doubts = []
    for camera_id, recording, view in _views(names):
        if camera(camera_id).views.setdefault(recording, view) is not view:
            doubts.append(f"{view.get('video') or view['frames']} is not used, since it too is named {camera_id!r}")
    filmed, recordings = list(cameras.values()), {recording for one in cameras.values() for recording in one.views}
    if len(recordings) > 1 and any(map(_timeless, recordings)):
        doubts.append(
            f"check that the recordings {', '.join(map(repr, sorted(recordings)))} show one place: if they do not, "
            "run `rise init` on each place's folder"
        )
    for name in names:
        if name.lower().endswith((".jsonl", ".jsonl.gz")) and "mask" in name.lower():
            views = owner(name).views
            when = _when(_stem(name)).lower()
            fitting = (
                r
                for r in views
                if name.startswith(f"{r}/") or r.lower() in (when, f"{files.parent(name).lower()}/{when}")
            )
            recording = next(fitting, next(iter(views), _FIRST_RECORDING))
            views.setdefault(recording, {})["masks"] = name
        elif is_picture(name) and "occluder" in name.lower():
            owner(name).occluders = name

    calibrations = _calibrations(folder, names, doubts)
    for path, found in calibrations:
        one = filmed[0] if len(filmed) == len(calibrations) == 1 else owner(path, found.name)
        merged = _merge(one.calibration, found) if one.calibration else found
        if merged is None:
            doubts.append(f"{path} also calibrates {one.id!r}, and is not used: check that the right file is")
        else:
            one.calibration, one.sources = merged, [*one.sources, path]
    return FoundSite(folder, list(cameras.values()), doubts)


def _series(names: list[str]) -> dict[tuple[str, str, str, str | None], list[str]]:
    """The files of each view, by their folder, their kind, their pattern and their time format."""
    series, numbered = defaultdict(list), defaultdict(list)
    for name in names:
        (stem, extension), place = posixpath.splitext(posixpath.basename(name)), files.parent(name)
        time_format, kind = guess_time_format(stem), "frames" if is_picture(name) else "video"
        if _VIDEOS.fullmatch(extension) or (time_format and is_picture(name)):
            pattern = re.sub(r"%[Ys].*%[Sf]|%s", "*", time_format).replace("%%", "%") if time_format else None
            series[place, kind, (pattern or _PIECE.sub("*", stem)) + extension, time_format].append(name)
        elif is_picture(name) and stem[-1:].isdecimal() and "mask" not in name.lower():
            numbered[place, kind, f"{stem.rstrip('0123456789')}*{extension}", time_format].append(name)
    # Beside videos, numbered pictures are frames taken from them, or photographs of a chessboard.
    return series or {key: members for key, members in numbered.items() if len(members) >= _FEWEST_FRAMES}


def _views(names: list[str]) -> list[tuple[str, str, dict[str, Any]]]:
    """A camera's id, a recording's id and a view, for each video and each series of files.

    Cameras are named after their files or, where each has a folder and the files' names do not tell them apart,
    after their folders. If a name then comes twice, each folder above, and each time in the names, is a recording.
    """
    series = _series(names)
    places = [place for place, *_ in series]
    titles = [posixpath.splitext(pattern)[0].replace("*", "").strip("-_ .") for _, _, pattern, _ in series]
    whens, rests = list(map(_when, titles)), [_timeless(title) for title in titles]
    if all(whens) and (_repeated(rests) or all(when[0].isdecimal() for when in whens)):
        titles = rests
    else:
        whens = [""] * len(titles)
    alone = len(set(zip(places, whens, strict=True))) == len(places)
    if alone and all(places) and (_repeated(titles) or not all(map(_key, titles))):
        places = list(map(_named_folder, places))
        titles, places = [posixpath.basename(place) for place in places], list(map(files.parent, places))
    places = [files.join(place, when).rstrip("/") for place, when in zip(places, whens, strict=True)]
    views, repeated = [], _repeated(titles)
    for ((place, kind, pattern, time_format), members), title, outer in zip(
        series.items(), titles, places, strict=True
    ):
        start, extension = posixpath.commonprefix(members).rstrip("0123456789"), posixpath.splitext(pattern)[1]
        shared = files.join(place, pattern) if time_format else f"{start}*{extension}"
        view: dict[str, Any] = {kind: members[0] if kind == "video" and len(members) == 1 else shared}
        if time_format:
            view["time_format"] = time_format
        elif kind == "frames":
            view["frame_rate"] = _FRAME_RATE
        recording = outer if repeated else ""
        views.append((title or posixpath.basename(place) or "camera", recording or _FIRST_RECORDING, view))
    return views


def _repeated(titles: list[str]) -> bool:
    return len(set(map(_key, titles))) < len(titles)


def _when(title: str) -> str:
    """The times in a name, such as `am`, `Monday evening`, `day2` and `2024-05-01`."""
    return " ".join(found[0].strip("-_ ") for found in _WHEN.finditer(title))


def _timeless(title: str) -> str:
    return _WHEN.sub(" ", title).strip("-_ .")


def _named_folder(place: str) -> str:
    """`north/videos` is named `north`."""
    return place if _key(posixpath.basename(place)) or "/" not in place else _named_folder(files.parent(place))


def _calibrations(folder: str, names: Iterable[str], doubts: list[str]) -> list[tuple[str, Imported]]:
    """Each once, though datasets repeat a camera's for every picture. The commonest format comes first."""
    read: list[tuple[str, Imported]] = []
    for name in (name for name in names if name.lower().endswith(EXTENSIONS)):
        try:
            read += [(name, one) for one in read_calibrations(files.join(folder, name))]
        except InputError as error:
            doubts.append(str(error))
    formats, distinct = Counter(one.format for _, one in read), dict[str, tuple[str, Imported]]()
    for name, one in sorted(read, key=lambda entry: (-formats[entry[1].format], entry[1].name is None)):
        placed = one.world_to_camera
        distinct.setdefault(f"{name} {one.name}" if placed is None else str(placed.round(4).tolist()), (name, one))
    return list(distinct.values())


def _merge(one: Imported, other: Imported) -> Imported | None:
    """One file's intrinsics with another's pose. None where they say the same thing twice."""
    if any(
        getattr(one, part) is not None and getattr(other, part) is not None
        for part in ("intrinsics", "world_to_camera")
    ):
        return None
    return replace(one, **{f.name: getattr(other, f.name) for f in fields(one) if getattr(one, f.name) is None})


def _key(title: str) -> tuple[str, ...]:
    """What tells cameras apart: `cam_01`, `Camera1` and `intr_1` are one."""
    words = re.findall(r"[^\W\d_]+|\d+", title.lower())
    return tuple(str(int(word)) if word.isdecimal() else word for word in words if word not in _GENERIC.split())


def _stem(path: str) -> str:
    return re.sub(r"(\.(masks|occluders))?\.\w+(\.gz)?$", "", posixpath.basename(path), flags=re.IGNORECASE)
