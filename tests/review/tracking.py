"""What the tests of the Tracks page share."""

import uuid

import numpy as np
from pydantic import TypeAdapter

from rise_ray.arrays import groups
from rise_ray.formats.edits import Draft
from rise_ray.formats.shards import read_clips
from rise_ray.formats.tracks import Tracks
from rise_ray.review.tracks import requests
from rise_ray.review.tracks.service import Service
from rise_ray.review.workspace import Workspace

IDS = ("north", "r0")


def published(out, site="north"):
    return Tracks.read(f"{out}/tracks/{site}/r0.parquet")


def clear_cars(tracks):
    """The rows of each car that lasts, first those of the one that drives in plainest view."""
    cars = [tracks[rows] for rows in groups(tracks.track_id).values() if len(rows) >= 40]
    cars = [car for car in cars if car.category[0] == "car"]
    return sorted(cars, key=lambda car: -np.minimum(car.speed, 5).mean() * car.views.mean())


def questions(out, split):
    return {question.id: question for clip in read_clips(f"{out}/shards", split) for question in clip.questions}


class Page:
    """Asks what the page would ask, without a browser."""

    def __init__(self, out, author="Ada", ids=IDS):
        self.service, self.author, self.ids = Service(Workspace(str(out), is_run=True)), author, ids
        self.look()

    def look(self):
        self.shown = self.service.overview(self.ids, None)
        return self.shown

    def correct(self, kind, frame=0, **fields):
        return self._send(self.service.correct, requests.Correct, "corrections", kind, frame, fields)

    def mark(self, kind, frame=0, **fields):
        return self._send(self.service.mark, requests.Mark, "marks", kind, frame, fields)

    def withdraw(self, identifier):
        after = self.shown["heads"]["corrections"]
        draft = Draft[requests.Correct](id=uuid.uuid4().hex, author=self.author, after=after, undoes=identifier)
        self.shown = self.service.correct(self.ids, draft)

    def _send(self, send, body_type, log, kind, frame, fields):
        body = {"kind": kind, "frame": frame, "basis": self.shown["basis"], **fields}
        draft = {"id": uuid.uuid4().hex, "author": self.author, "after": self.shown["heads"][log], "body": body}
        self.shown = send(self.ids, TypeAdapter(Draft[body_type]).validate_python(draft))
        return draft["id"]
