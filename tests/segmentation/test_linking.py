import numpy as np

from rise_ray.segmentation.linking import Marks, link


def marks(steps, xs, kinds=0):
    """Like sightings of 20 pixels, at five pictures a second."""
    count, steps = len(steps), np.array(steps)
    centres = np.column_stack([xs, np.zeros(count)])
    sizes, colours, kinds = np.full(count, 20.0), np.zeros((count, 3)), np.broadcast_to(kinds, count)
    return Marks(steps=steps, times=steps / 5, centres=centres, sizes=sizes, colours=colours, kinds=kinds)


def test_a_second_mask_in_one_picture_does_not_split_an_id():
    # The id follows the mask at 40, and the road user's later masks follow from the one at 52.
    found = marks([0, 1, 2, 3, 4, 4, 5, 6, 7], [0, 10, 20, 30, 40, 52, 64, 75, 86])
    assert link(found) == [[0, 1, 2, 3, 5, 6, 7, 8]]


def test_cars_in_a_queue_stay_apart():
    steps = np.repeat(range(8), 3)
    assert link(marks(steps, 10 * steps + np.tile([0, 45, 90], 8))) == [list(range(car, 24, 3)) for car in range(3)]


def test_a_pedestrian_never_continues_a_vehicle():
    assert link(marks(range(4), [0, 1, 2, 3], kinds=[1, 1, 0, 0])) == [[0, 1], [2, 3]]
