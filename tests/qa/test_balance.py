import random
from collections import Counter

import pytest

from rise_ray.formats.questions import BoxesQuestion, Clip
from rise_ray.qa.balance import Offers, choose
from rise_ray.qa.catalogue import BUILT_IN
from rise_ray.qa.drafts import Draft, draw, questions, shortlist
from rise_ray.qa.views import AREAS
from rise_ray.scoring.answers.blind_baselines import TextOnlyBaseline

TYPES = {kind.name: kind for kind in BUILT_IN}


def _chosen(samples, per_sample=60):
    clips = [Clip(intersection="i", recording="r", camera="c", start=4 * n, questions=q) for n, q in enumerate(samples)]
    asked = iter(choose(Offers.of((clip.model_dump(mode="json") for clip in clips), {"stop_lines"}), per_sample))
    return [[question for question in sample if next(asked)] for sample in samples]


def _skewed(name, weights, seed, samples=200, each=6):
    rng, kind = random.Random(seed), TYPES[name]
    answers = [rng.choices(kind.options, weights, k=each) for _ in range(samples)]
    return [
        questions(Draft(f"{seed} {n}", kind, ((m, 0, 9, 9),), answer) for m, answer in enumerate(some))
        for n, some in enumerate(answers)
    ]


@pytest.mark.parametrize(
    ("name", "weights"),
    [("maneuver", (1, 6, 1, 4)), ("speed_band", (1, 5, 2)), ("red_running", (9, 1)), ("layout", (3, 1, 0, 0))],
)
def test_skewed_answers_cannot_be_guessed(name, weights):
    def lead(select):
        train, test = ([q for sample in select(_skewed(name, weights, seed)) for q in sample] for seed in (1, 2))
        guesser, credits = TextOnlyBaseline(train), [q.credit | {q.answer: 1} for q in test]
        leads = [
            c.get(guesser.predict_answer(q), 0) - sum(c.values()) / len(q.options)
            for q, c in zip(test, credits, strict=True)
        ]
        assert len(leads) > 150
        return sum(leads) / len(leads)

    assert lead(list) > 0.2
    assert lead(_chosen) < 0.08


def test_every_letter_is_as_often_right():
    letters = Counter(q.answer for sample in _skewed("maneuver", (1, 0, 0, 0), 0) for q in sample)
    assert sorted(letters) == list("ABCD")
    assert max(letters.values()) < 1.25 * min(letters.values())


def test_credit_follows_its_option_through_the_shuffle():
    for (question,) in _skewed("speed_band", (1, 0, 0), 0, samples=10, each=1):
        assert {question.options[letter]: part for letter, part in question.credit.items()} == {"15 to 30 km/h": 0.25}


def test_a_choice_with_one_answer_is_dropped_and_one_that_lacks_an_answer_is_rare():
    assert sum(map(len, _chosen(_skewed("maneuver", (0, 1, 0, 0), 0)))) == 0
    assert sum(map(len, _chosen(_skewed("maneuver", (0, 1, 1, 1), 0)))) == 6


def _boxes(name, number, scope="static", answer=((1, 1, 9, 9),)):
    return BoxesQuestion(
        id=f"{random.Random(number).getrandbits(64):016x}", type=name, scope=scope, text="", answer=answer
    )


def test_empty_answers_are_a_fifth_at_most():
    samples = _chosen([[_boxes("a", n, answer=[]), _boxes("a", -n - 1)] for n in range(40)])
    assert Counter(bool(q.answer) for sample in samples for q in sample) == {True: 40, False: 10}


def test_a_sample_takes_its_types_in_turn_and_a_third_is_static():
    offered = [_boxes(f"{scope} {n % 4}", n, scope) for n in range(200) for scope in ("static", "dynamic")]
    (sample,) = _chosen([[*offered, _boxes("rare", 0, "dynamic")]])
    assert Counter(q.scope for q in sample) == {"static": 20, "dynamic": 40}
    assert len({q.type for q in sample}) == 9


@pytest.mark.parametrize(("clips", "hosts"), [(2, 1), (25, 2), (200, 3)])
def test_fixed_facts_are_asked_in_few_of_a_cameras_clips(clips, hosts):
    assert sum(map(len, _chosen([[_boxes("stop_lines", n)] for n in range(clips)]))) == hosts


def test_nothing_to_choose_from():
    assert _chosen([]) == []
    assert _chosen([[]]) == [[]]


@pytest.mark.parametrize("kind", [kind for kind in BUILT_IN if kind.shown], ids=lambda kind: kind.name)
def test_any_option_that_is_shown_would_have_brought_the_same_question(kind):
    for sample in map(str, range(20)):
        asked = questions(Draft(sample, kind, (), answer) for answer in kind.options)
        assert len(asked) == len(kind.options) // kind.shown * kind.shown
        by_answer = {q.options[q.answer]: (q.id, q.text, q.options) for q in asked}
        assert all(by_answer[option] == (q.id, q.text, q.options) for q in asked for option in q.options.values())


def test_an_id_does_not_tell_a_thinned_answer_from_a_rare_one():
    asked = [q for sample in _chosen(_skewed("red_running", (9, 1), 0, samples=100, each=30)) for q in sample]
    for part in (slice(0, 7), slice(-7, None)):
        lowest = sorted(asked, key=lambda q: q.id[part])[: len(asked) // 2]
        assert sum(q.options[q.answer] == "no" for q in lowest) / len(lowest) == pytest.approx(0.5, abs=0.08)


def test_the_shortlist_favours_no_refs():
    kind, counts = TYPES["red_running"], Counter()
    for sample in range(60):
        refs = [*range(12), 100 + sample]
        counts.update(d.refs for d in shortlist(Draft(draw(sample), kind, ((n, 0, 9, 9),), "no") for n in refs))
    assert max(counts.values()) < 35


def test_density_does_not_follow_the_size_of_its_area():
    rng, kind = random.Random(0), TYPES["traffic_density"]
    areas = {tuple(AREAS[1].astype(int).tolist()): (1, 2, 7), tuple(AREAS[-1].astype(int).tolist()): (7, 2, 1)}
    samples = _chosen(
        [
            questions(Draft(str(n), kind, (area,), *rng.choices(kind.options, odds)) for area, odds in areas.items())
            for n in range(400)
        ]
    )
    for area in areas:
        counts = Counter(q.options[q.answer] for sample in samples for q in sample if q.refs == [area])
        assert max(counts.values()) < 0.36 * counts.total()


def test_a_thin_sample_is_a_third_static_too_unless_the_whole_split_is_thin():
    def offered(static, dynamic):
        return [
            _boxes(scope, n, scope) for scope, count in (("static", static), ("dynamic", dynamic)) for n in range(count)
        ]

    def static(*samples):
        return [sum(q.scope == "static" for q in sample) for sample in _chosen(samples)]

    assert static(offered(30, 50), offered(30, 11), offered(30, 0)) == [20, 5, 0]
    assert static(offered(30, 1), offered(8, 0)) == [20, 8]
