import pytest

from rise_ray.formats.priors import Priors
from rise_ray.inputs import InputError
from rise_ray.qa.settings import SplitSettings
from rise_ray.qa.splits import assign_sides, save_new_splits
from rise_ray.recordings.manifest import Manifest, Recording
from tests.qa.stage import SITE

FILMED = SITE.model_copy(update={"recordings": [Recording(id="r", fps=10, views={"cam": {"video": "unused"}})]})


@pytest.fixture
def assign(tmp_path):
    for layout in ("crossroads", "t-junction"):
        Priors(layout=layout).write(str(tmp_path / layout[0]))

    def run(names, marks=None, **settings):
        """A name's first letter is its layout's."""
        changes = [{"id": n, "priors": str(tmp_path / n[0]), "split": (marks or {}).get(n)} for n in names]
        manifest = Manifest(intersections=[FILMED.model_copy(update=change) for change in changes])
        sides = assign_sides(manifest, str(tmp_path / "split.json"), SplitSettings(**settings))
        if "fold" not in settings:
            save_new_splits(str(tmp_path / "split.json"), sides.intersections)
        return sides

    return run


NAMES = [f"{layout}{index:02}" for index in range(10) for layout in "ct"]


def _tests(sides):
    return sorted(name for name, side in sides.intersections.items() if side == "test")


def test_one_in_five_is_held_out_from_every_layout(assign):
    assert [name[0] for name in _tests(assign(NAMES))] == list("cctt")


def test_adding_or_removing_intersections_moves_none(assign):
    before = {}
    for count in range(1, 21):
        sides = assign(NAMES[:count])
        assert before.items() <= sides.intersections.items()
        assert len(_tests(sides)) == (max(1, round(count / 5)) if count > 1 else 0)
        assert (sides.advice is None) == (count > 1)
        before = sides.intersections
    assign(NAMES[:3])
    assert assign(NAMES).intersections == before


def test_where_any_is_marked_test_the_others_train(assign):
    assert _tests(assign(NAMES, {"c03": "test"})) == ["c03"]
    with pytest.raises(InputError, match=r"split\.json: intersections\.c04: is train, but its manifest says"):
        assign(NAMES, {"c04": "test"})


def test_one_marked_train_is_never_held_out(assign):
    assert _tests(assign(["c1", "c2"], {"c1": "train"})) == ["c2"]


def test_an_intersection_without_pictures_is_never_the_benchmark(tmp_path):
    blind = [SITE.model_copy(update={"id": f"blind {number}"}) for number in range(8)]
    filmed = [FILMED.model_copy(update={"id": name}) for name in "ab"]
    sides = assign_sides(Manifest(intersections=blind + filmed), str(tmp_path / "split.json"), SplitSettings())
    assert sorted(sides.intersections.values()) == ["test", "train"]


def test_folds_hold_out_each_intersection_once(assign):
    folds = [_tests(assign(NAMES, fold=fold)) for fold in range(5)]
    assert sorted(name for fold in folds for name in fold) == sorted(NAMES)
    assert all([name[0] for name in fold] == list("cctt") for fold in folds)
    with pytest.raises(InputError, match="folds: is 5, with 2 intersections"):
        assign(NAMES[:2], fold=0)


def test_the_ablation_splits_moments(assign):
    sides = assign(["c1"], by="clip")
    assert 150 < [sides.of("c1", "r", 0.4 * step) for step in range(1000)].count("test") < 250
