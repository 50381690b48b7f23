"""The stated baseline: the RISE paper's tracker as its text describes it, in plain NumPy and SciPy.

The authors published no code and no constants, so the constants here were tuned on one simulated scene. It leaves
out the paper's merging of adjacent hypotheses, and knows vehicles only. It is a yardstick, not part of the product.
"""

import gzip
import json
import time
from collections import Counter, defaultdict

import cv2
import numpy as np
from pycocotools import mask as coco
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import LinearConstraint, milp

from rise_ray.recordings.occluders import read_occluders

STEP, TOP = 0.2, 3.6
BACKGROUND, UNSEEN, OCCLUDED = 0, 1, 2  # mask ids start after these
SIZES = {"car": ((3.2, 5.8), (1.6, 2.1), 1.5), "truck": ((5.4, 10), (2.0, 2.6), 3.0), "bus": ((8, 13), (2.3, 2.7), 3.2)}
MIN_VOXELS, EMPTY_COST, MAX_GAP, MIN_FRAMES = 60, 0.1, 15, 8


def signatures(labels, pixels, unseen):
    """Voxels that two views or more put in a mask and none puts on the background, with their signatures."""
    sig = np.stack(
        [np.where(out, UNSEEN, image.ravel()[index]) for image, index, out in zip(labels, pixels, unseen, strict=True)]
    )
    voxels = np.flatnonzero(
        ((sig > OCCLUDED).sum(0) >= 2) & ((sig == BACKGROUND).sum(0) <= (sig > OCCLUDED).sum(0) - 2)
    )
    sig = sig[:, voxels].T
    weight = ((sig > OCCLUDED).sum(1) + 0.5 * (sig == OCCLUDED).sum(1)) / (sig != UNSEEN).sum(1)
    return voxels, sig, weight * np.where((sig == BACKGROUND).any(1), 0.3, 1)


def select_backbones(sig, weight):
    """MWIS over signatures: each view-local id goes to one object at most."""
    ids, group = np.unique(np.where(sig > OCCLUDED, sig, 0), axis=0, return_inverse=True)
    support = np.bincount(group, weight) * (ids > 0).sum(1) ** 3
    ids, support = (a[np.bincount(group, weight) >= MIN_VOXELS] for a in (ids, support))
    if not len(ids):
        return []
    uses = np.array([ids[:, v] == i for v in range(ids.shape[1]) for i in np.unique(ids[:, v]) if i], float)
    return ids[milp(-support, constraints=LinearConstraint(uses, ub=1), integrality=1, bounds=(0, 1)).x > 0.5]


def fit_cuboid(points, weight, category):
    """Maximises support minus a cost for volume, over heading, position and the category's sizes."""
    lengths, widths, height = SIZES[category]
    low = points[:, 2] < 0.7 * height
    if low.sum() < 20:
        return None
    columns, index = np.unique(points[low, :2], axis=0, return_inverse=True)
    mass = np.bincount(index, weight[low]) / (0.7 * height / STEP)
    centre, best = np.average(columns, 0, mass), (0, None)
    for yaw in np.radians(np.arange(0, 180, 7.5)):
        turn = np.array([[np.cos(yaw), np.sin(yaw)], [-np.sin(yaw), np.cos(yaw)]])
        cells = np.clip(((columns - centre) @ turn.T / STEP + 48).astype(int), 0, 95)
        total = cv2.integral(np.bincount(cells[:, 0] * 96 + cells[:, 1], mass, 96 * 96).reshape(96, 96))
        for w in range(round(widths[0] / STEP), round(widths[1] / STEP) + 1):
            band = total[:, w:] - total[:, :-w]
            for n in range(round(lengths[0] / STEP), round(lengths[1] / STEP) + 1, 2):
                gain = band[n:] - band[:-n]
                i, j = divmod(gain.argmax(), gain.shape[1])
                if (value := gain[i, j] - EMPTY_COST * n * w) > best[0]:
                    best = (
                        value,
                        (*(centre + (np.array([i + n / 2, j + w / 2]) - 48) * STEP @ turn), n * STEP, w * STEP, yaw),
                    )
    return best[1]


def refine(track_id, boxes):
    """Smooths centres, takes one size, heads the box along its motion and fills short gaps."""
    frames, category = np.array([b[0] for b in boxes]), Counter(b[1] for b in boxes).most_common(1)[0][0]
    boxes, height = np.array([b[2] for b in boxes]), SIZES[category][2]
    length, width = np.median(boxes[:, 2:4], 0)
    every = np.arange(frames[0], frames[-1] + 1)
    xy = np.c_[[np.interp(every, frames, boxes[:, k]) for k in (0, 1)]].T
    xy = gaussian_filter1d(np.pad(xy, ((8, 8), (0, 0)), "reflect", reflect_type="odd"), 2, axis=0)[8:-8]
    motion = gaussian_filter1d(np.gradient(xy, axis=0), 3, axis=0)
    fitted = gaussian_filter1d(
        np.c_[[np.interp(every, frames, f(2 * boxes[:, 4])) for f in (np.cos, np.sin)]].T, 6, axis=0
    )
    yaw = np.where(
        np.hypot(*motion.T) > 0.2, np.arctan2(motion[:, 1], motion[:, 0]), np.arctan2(fitted[:, 1], fitted[:, 0]) / 2
    )
    return [
        {
            "frame": int(f),
            "track_id": track_id,
            "category": category,
            "x": x,
            "y": y,
            "z": height / 2,
            "length": length,
            "width": width,
            "height": height,
            "yaw": a,
        }
        for f, (x, y), a in zip(every, xy, yaw, strict=True)
    ]


def track(site, stride=1):
    """Rows of tracks from every `stride`th frame, and the frames a second. Projecting the voxels is not counted."""
    cameras, views = site.cameras, site.recordings[0].views
    axes = [np.arange(low + STEP / 2, high, STEP) for low, high in (site.region.x, site.region.y, (0, TOP))]
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, 3)
    pixels, unseen, blanks, masks = [], [], [], defaultdict(list)
    for camera in cameras:
        uv, inside = camera.calibration().project(grid)
        uv = np.where(inside[:, None], uv, 0).astype(np.int32)
        pixels.append(uv[:, 1] * camera.image_size[0] + uv[:, 0])
        unseen.append(~inside)
        blanks.append(read_occluders(camera).astype(np.uint16) * OCCLUDED)
    started = time.perf_counter()
    for v, camera in enumerate(cameras):
        with gzip.open(views[camera.id].masks) as lines:
            for row in map(json.loads, lines):
                masks[row["frame"]].append((v, row))
    started += (time.perf_counter() - started) * (1 - 1 / stride)  # it pays for reading only the frames that it uses
    owner, tracks, frames = {}, [], sorted(masks)[::stride]
    for frame in frames:
        labels, categories = [blank.copy() for blank in blanks], {}
        for v, row in masks[frame]:
            x, y, w, h = coco.toBbox(row["segmentation"]).astype(int)
            labels[v][y : y + h, x : x + w][coco.decode(row["segmentation"])[y : y + h, x : x + w] > 0] = (
                row["id"] + OCCLUDED
            )
            categories[v, row["id"] + OCCLUDED] = row["category"]
        voxels, sig, weight = signatures(labels, pixels, unseen)
        for backbone in select_backbones(sig, weight):
            members = [(v, i) for v, i in enumerate(backbone) if i]
            agree = ((sig == backbone) & (backbone > 0)).sum(1)
            own = agree >= 2
            category = Counter(categories[m] for m in members).most_common(1)[0][0]
            box = fit_cuboid(grid[voxels[own]], weight[own] * (agree[own] / len(members)) ** 2, category)
            if box is None:
                continue
            votes = Counter(owner[m] for m in members if m in owner).most_common()
            near = [
                t
                for t, _ in votes
                if 0 < (gap := frame - tracks[t][-1][0]) <= MAX_GAP
                and np.hypot(*np.subtract(tracks[t][-1][2][:2], box[:2])) < 3 + 1.2 * gap
            ]
            if not near:
                tracks.append([])
            track_id = near[0] if near else len(tracks) - 1
            tracks[track_id].append((frame, category, box))
            owner |= dict.fromkeys(members, track_id)
    rows = [row for i, boxes in enumerate(tracks) if len(boxes) >= MIN_FRAMES for row in refine(i, boxes)]
    return rows, len(frames) / (time.perf_counter() - started)
