import numpy as np

from rise_ray.formats.masks import areas, encode
from rise_ray.segmentation.sightings import Sighting, one_mask_each


def seen(category, score, x1, y1, x2, y2):
    pixels = np.zeros((100, 200), bool)
    pixels[y1:y2, x1:x2] = True
    return Sighting(box=np.array([x1, y1, x2, y2], float), category=category, score=score, mask=encode(pixels))


def test_a_vehicle_called_car_and_truck_keeps_the_surer_mask():
    car, neighbour = seen("car", 0.9, 10, 10, 60, 40), seen("car", 0.7, 50, 10, 100, 40)
    assert one_mask_each([seen("truck", 0.8, 12, 8, 62, 42), car, neighbour]) == [car, neighbour]


def test_a_whole_truck_replaces_its_cab_and_its_driver():
    truck = seen("truck", 0.8, 10, 10, 120, 50)
    assert one_mask_each([seen("car", 0.99, 90, 10, 120, 50), truck]) == [truck]
    assert one_mask_each([seen("pedestrian", 0.99, 100, 15, 110, 30), truck]) == [truck]


def test_a_mask_over_two_cars_replaces_neither():
    cars = [seen("car", 0.95, 10, 10, 50, 40), seen("car", 0.9, 52, 10, 90, 40)]
    assert one_mask_each([seen("car", 0.75, 10, 10, 90, 40), *cars]) == cars


def test_a_rider_is_part_of_the_bicycle_and_a_walker_is_not():
    walker = seen("pedestrian", 0.9, 70, 20, 80, 70)
    rider, bicycle = seen("pedestrian", 0.99, 35, 20, 45, 60), seen("bicycle", 0.95, 20, 45, 60, 70)
    joined, other = one_mask_each([rider, bicycle, walker])
    assert (joined.category, joined.box.tolist(), other) == ("bicycle", [20, 20, 60, 70], walker)
    assert areas([joined.mask]) == 40 * 25 + 10 * 25


def test_empty_masks_are_dropped():
    assert one_mask_each([]) == one_mask_each([seen("car", 0.9, 5, 5, 5, 5)]) == []
