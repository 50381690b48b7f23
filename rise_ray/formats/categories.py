"""The kinds of road user."""

from typing import Literal, get_args

Category = Literal["car", "truck", "bus", "motorcycle", "bicycle", "pedestrian"]
"""Vans are cars. A motorcycle or a bicycle includes its rider."""

CATEGORIES: tuple[Category, ...] = get_args(Category)
VEHICLES: tuple[Category, ...] = ("car", "truck", "bus")
