"""Writes a solved camera into its manifest, with the region and the road's height where those are needed."""

import os
import posixpath
import shutil
from datetime import UTC, datetime
from typing import Any

from rise_ray.inputs import InputError, parse_yaml, validate
from rise_ray.recordings.manifest import Camera, Intersection
from rise_ray.recordings.plausibility import check_rig
from rise_ray.review.calibration.manifest_text import UnchangeableError, as_lines, with_values
from rise_ray.review.calibration.solving import Solved
from rise_ray.review.calibration.world import World
from rise_ray.storage import files


def strangers(site: Intersection, world: World, solved: list[Solved], camera: str) -> list[str]:
    """What in the manifest seems to be in other coordinates than the points, and would not fit the camera if saved."""
    found = [
        f"the camera {other.camera.id!r}"
        for other in solved
        if other.camera.id != camera and other.camera.calibrated
        if other.agrees is False or (other.agrees is None and (world.own or world.region(site) != site.region))
    ]
    priors_differ = site.priors and world.own and not any(other.agrees for other in solved)
    return [*found, "the priors' file"] if priors_differ else found


def save_camera(path: str, site: Intersection, solved: Solved, world: World, root: str) -> str:
    """Returns the path of a copy of the manifest as it was, in the reviews/ of `root`."""
    old, region, ground_z = solved.camera, world.region(site), world.ground_z(site)
    new = validate(Camera, old.model_dump() | solved.fields, f"camera {old.id!r}")
    optics = {key: value for key, value in solved.fields.items() if getattr(new, key) != getattr(old, key)}
    ground: dict[str, Any] = {"region": region.model_dump()} if region and region != site.region else {}
    ground |= {"ground_z": ground_z} if ground_z != site.ground_z else {}
    check_rig(site.model_copy(update={"region": region, "ground_z": ground_z}), [new])

    content = files.read_bytes(path)
    try:
        text = content.decode()
        data = parse_yaml(text, path)["intersections"]
        index = [one["id"] for one in data].index(site.id)
        camera = [one["id"] for one in data[index]["cameras"]].index(old.id)
        text = with_values(text, ("intersections", index, "cameras", camera), optics, after="image_size")
        text = with_values(text, ("intersections", index), ground, after="id")
    except UnchangeableError, UnicodeDecodeError:
        raise InputError(
            f"{path}: is not plain UTF-8 text, or shares these values through an anchor, so it was left as it is. "
            f"Give camera {old.id!r} these lines yourself:\n\n{as_lines(optics)}"
            + (f"\n\nAnd its intersection these:\n\n{as_lines(ground)}" if ground else "")
        ) from None
    name = f"{datetime.now(UTC):%Y-%m-%dT%H-%M-%S.%f}-{posixpath.basename(path)}"
    files.write_bytes(copy := files.join(root, "reviews", "manifests", name), content)
    _replace(path, text.encode(), copy)
    return copy


def _replace(path: str, content: bytes, copy: str) -> None:
    """A link stays a link, and the file and its copy have its permissions."""
    if files.is_remote(path):
        return files.write_bytes(path, content)
    mode = os.stat(path).st_mode
    if not files.is_remote(copy):
        shutil.copymode(path, copy)
    files.write_bytes(os.path.realpath(path), content)
    return os.chmod(path, mode)
