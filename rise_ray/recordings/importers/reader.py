"""Tells a calibration file's format from what it holds."""

import re

import numpy as np

from rise_ray.inputs import InputError, parse_yaml
from rise_ray.recordings.importers.dair import COMPANIONS, read_dair
from rise_ray.recordings.importers.imported import Imported, split_projection
from rise_ray.recordings.importers.kitti import read_kitti
from rise_ray.recordings.importers.opencv import read_opencv, storage_tree
from rise_ray.recordings.importers.openlabel import read_openlabel, read_tumtraf
from rise_ray.storage import files
from rise_ray.storage.saved import read_saved

EXTENSIONS = (".yaml", ".yml", ".xml", ".json", ".txt", ".csv")
_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"


def read_calibrations(path: str) -> list[Imported]:
    """The cameras in a file. Empty for a file that is no calibration."""
    try:
        cameras = _read(read_saved(path).decode("utf-8-sig"), path)
        if any(one.world_to_camera is not None and not np.linalg.det(one.world_to_camera) for one in cameras):
            raise ValueError("its pose is singular")
        return cameras
    except KeyError as error:
        raise InputError(f"{path}: lacks {error}: complete the calibration") from None
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError) as error:
        raise InputError(f"{path}: is not a usable calibration ({error})") from None


def _read(text: str, path: str) -> list[Imported]:
    if files.parent(path).endswith(COMPANIONS):
        return []
    if re.search(r"^(P2|P_rect_02)[: ]", text, re.MULTILINE):
        return read_kitti(text, path)
    if text.startswith("%YAML") or "<opencv_storage" in text:
        return read_opencv(storage_tree(text))
    words = re.findall(r"[^\s,;\[\]]+", re.sub("#.*", "", text))
    if len(words) == 12 and all(re.fullmatch(_NUMBER, word) for word in words):
        intrinsics, placed = split_projection(words)
        return [Imported(format="a projection matrix", intrinsics=intrinsics, world_to_camera=placed)]
    # A dataset holds thousands of lists, which are its labels.
    is_tree = path.lower().endswith((".yaml", ".yml", ".json")) and not text.startswith("[")
    tree = parse_yaml(text, path) if is_tree else None
    if not isinstance(tree, dict):
        return []
    if "openlabel" in tree:
        return read_openlabel(tree["openlabel"])
    if "intrinsic_camera_matrix" in tree:
        return read_tumtraf(tree)
    return read_dair(tree, path) if "cam_K" in tree else read_opencv(tree)
