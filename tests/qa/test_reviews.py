"""What a re-run makes of people's edits."""

import uuid
from dataclasses import replace

import numpy as np
import pytest

from rise_ray.formats.edits import Draft
from rise_ray.formats.questions import ChoiceQuestion, TextQuestion
from rise_ray.formats.shards import read_clips
from rise_ray.formats.verdicts import Audit, Place, Review, Verdict
from rise_ray.qa.agreement import plain_answer, same_answer
from rise_ray.qa.dataset import write_dataset
from rise_ray.qa.review.audit import audit_figures, finding
from rise_ray.qa.review.cases import cases
from rise_ray.qa.review.progress import open_log, unapplied
from rise_ray.qa.review.sheets import Sheet
from rise_ray.qa.settings import QaSettings
from rise_ray.qa.splits import Sides
from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory
from tests.qa.offered import offered_clips

MAIN = "Main & 5th/é."
SIDES = Sides(intersections={MAIN: "test", "tee": "train"})
HERE, CAR, OTHER = Place.at("site", "r", "cam", 4.0), (100, 100, 200, 160), (400, 100, 500, 160)


def say(run, place, body, author="Ada", after=None):
    log = open_log(run, place)
    after = log.read().heads if after is None else after
    return log.add(Draft[Review](id=uuid.uuid4().hex, author=author, after=after, body=body))


def choice(answer="A", refs=(CAR,), options=("moving", "standing still")):
    fields = {"id": str(refs), "type": "state", "scope": "dynamic", "text": "{0}?", "refs": refs}
    return ChoiceQuestion(**fields, options=dict(zip("AB", options, strict=True)), answer=answer)


def settled(run, *questions, masks=(CAR, OTHER)):
    return cases(Sheet(questions=questions, masks=masks, paths=[], rivals={}), open_log(run, HERE).read())


@pytest.fixture
def run(tmp_path):
    return RunDirectory(str(tmp_path))


@pytest.fixture(scope="module")
def built(filmed, build, tmp_path_factory):
    folders = [str(tmp_path_factory.mktemp("part")) for _ in filmed]
    for scene, folder in zip(filmed.values(), folders, strict=True):
        build(scene, folder)
    return folders


def published(run):
    return {
        question.id: (Place.at(clip.intersection, clip.recording, clip.camera, clip.start), question)
        for clip in read_clips(run.shards, "test")
        for question in clip.questions
    }


@pytest.mark.parametrize(
    ("said", "stage", "answer"),
    [
        ([("Ada", "A"), (" ada ", "B")], "checked", "B"),
        ([("Ada", "B"), ("Bob", "B")], "confirmed", "B"),
        ([("Ada", "B"), ("Bob", "A")], "doubtful", None),
        ([("Ada", "B"), ("Bob", "A"), ("Cy", "A")], "doubtful", None),
        ([("Ada", "B"), ("Bob", "A"), ("Cy", "B!"), ("Di", "B")], "adjudicated", "B"),
        ([("Ada", "A?")], "doubtful", None),
        ([("Ada", "A?"), ("Ada", "A!")], "checked", "A"),
    ],
)
def test_stages(run, said, stage, answer):
    for author, word in said:
        how = {"doubt": "?" in word, "adjudicates": "!" in word}
        say(run, HERE, Verdict(subject=choice(), question=choice(word[0]), **how), author)
    (case,) = settled(run, choice())
    assert (case.stage, case.published and case.published.answer) == (stage, answer)


SENTENCE = TextQuestion(id="scene", type="scene", scope="static", text="What is there?", answer="A bus.")


@pytest.mark.parametrize(
    ("first", "change", "checkers"),
    [
        (choice(), {"text": "Not {0}?"}, ("bob",)),
        (choice(), {"refs": [OTHER]}, ("bob",)),
        (SENTENCE, {"answer": "A van."}, ("bob",)),
        (choice(), {"refs": [(103, 101, 202, 160)]}, ("ada", "bob")),
    ],
)
def test_a_check_does_not_carry_over_to_another_wording(run, first, change, checkers):
    second = first.model_copy(update=change)
    say(run, HERE, Verdict(subject=first, question=first))
    say(run, HERE, Verdict(subject=first, question=second), "Bob")
    (case,) = settled(run, first)
    assert (case.checkers, case.stage == "confirmed", case.published) == (checkers, len(checkers) == 2, second)
    say(run, HERE, Verdict(subject=first, question=second))
    assert settled(run, first)[0].stage == "confirmed"


def test_an_adjudicator_may_reword_but_a_later_wording_is_checked_again(run):
    def reword(author, text, **how):
        say(run, HERE, Verdict(subject=choice(), question=choice().model_copy(update={"text": text}), **how), author)
        return settled(run, choice())[0].stage

    stages = reword("Ada", "{0}?", doubt=True), reword("Bob", "Is {0}?", adjudicates=True), reword("Cy", "Was {0}?")
    assert stages == ("doubtful", "adjudicated", "checked")


@pytest.mark.parametrize(("second", "stage"), [("B", "confirmed"), ("A", "doubtful")])
def test_edits_that_did_not_see_each_other_conflict_unless_they_are_equal(run, second, stage):
    say(run, HERE, Verdict(subject=choice(), question=choice("B")), "Ada", after=())
    say(run, HERE, Verdict(subject=choice(), question=choice(second)), "Bob", after=())
    assert settled(run, choice())[0].stage == stage


def test_an_edit_follows_its_road_user_and_no_other(run):
    say(run, HERE, Verdict(subject=choice(), question=choice("B")))
    nudged, beside = (103, 101, 202, 160), (125, 100, 225, 160)
    assert [case.stage for case in settled(run, choice(refs=[OTHER]), choice(refs=[nudged]))] == ["new", "checked"]
    for refs, masks in (([beside], [beside]), ([nudged], [nudged, (100, 104, 200, 164)])):
        theirs, orphan = settled(run, choice(refs=refs), masks=masks)
        assert (theirs.published.answer, orphan.stage, orphan.published) == ("A", "lapsed", None)


def test_an_acceptance_lapses_with_the_answer_but_a_revision_and_a_deletion_stand(run):
    for question, stage, answer in ((choice(), "lapsed", "B"), (choice("B"), "checked", "B"), (None, "checked", None)):
        say(run, HERE, Verdict(subject=choice(), question=question))
        (case,) = settled(run, choice("B"))
        assert (case.stage, case.published and case.published.answer) == (stage, answer)


def test_a_pair_may_change_places(run):
    either = ("the one at {0}", "the one at {1}")
    first = choice("A", (CAR, OTHER), either)
    say(run, HERE, Verdict(subject=first, question=first))
    assert [settled(run, choice(letter, (OTHER, CAR), either))[0].stage for letter in "BA"] == ["checked", "lapsed"]


def test_an_added_question_needs_its_road_user(run):
    say(run, HERE, Verdict(subject=choice(), question=choice(), own=True, anchors=[CAR]))
    assert settled(run)[0].published == choice()
    assert settled(run, masks=[OTHER])[0].problem == "a road user that it names is no longer there"


def test_mending_what_the_audit_found_does_not_raise_its_figure(run):
    say(run, HERE, Audit(seed=0, subject=choice(), label=choice(), question=choice("B")))
    say(run, HERE, Verdict(subject=choice(), question=choice("B")), "Bob")
    (case,) = settled(run, choice())
    figures = audit_figures([finding(case, 0)], 0)
    assert (figures.answered, figures.right, finding(case, 1)) == (1, 0, None)


def test_reviewed_questions_outlast_new_track_ids_and_other_balancing(filmed, build, built, run, tmp_path):
    first = write_dataset(built, SIDES, QaSettings(), run)[0]
    reviewed = dict(list(published(run).items())[::3])
    for place, question in reviewed.values():
        say(run, place, Verdict(subject=question, question=question))
    assert write_dataset(built, SIDES, QaSettings(), run)[0].shards == first.shards

    scene = filmed[MAIN]
    seen = scene.observations
    tracks = replace(scene.tracks, track_id=9000 - scene.tracks.track_id).sorted()
    seen = replace(seen, track_id=9000 - seen.track_id, x1=seen.x1 - 0.6, x2=seen.x2 - 0.6)
    starts = [place.seconds for place, _ in reviewed.values()]
    build(replace(scene, tracks=tracks, observations=seen), tmp_path / "again", starts, min_clips=1)
    offered = {question.id for clip in offered_clips(str(tmp_path / "again")) for question in clip.questions}
    assert len(offered & reviewed.keys()) < len(reviewed) / 2
    index, lines = write_dataset([built[1], str(tmp_path / "again")], SIDES, QaSettings(), run)
    now = published(run)
    lost = [key for key in reviewed if now.get(key) != reviewed[key]]
    assert len(lost) == len(lines) <= len(reviewed) / 20
    assert lines == unapplied(run)
    assert max(len(clip.questions) for clip in read_clips(run.shards, "test")) <= 60
    assert index.checksum("train") == first.checksum("train")


def test_corrected_tracks_change_an_accepted_answer_and_no_training_shard(filmed, build, built, run, tmp_path):
    first = write_dataset(built, SIDES, QaSettings(), run)[0]
    place, question = next(p for p in published(run).values() if plain_answer(p[1]) == "moving")
    say(run, place, Verdict(subject=question, question=question))
    scene = filmed[MAIN]
    still = replace(scene.tracks, speed=np.zeros(len(scene.tracks)))
    build(replace(scene, tracks=still), tmp_path / "again", [place.seconds])
    index, (line,) = write_dataset([built[1], str(tmp_path / "again")], SIDES, QaSettings(), run)
    assert line.endswith("the Oracle's answer has changed since it was accepted")
    assert not same_answer(published(run)[question.id][1], question)
    assert index.checksum("train") == first.checksum("train")


def test_edits_on_s3_and_of_a_recording_that_is_gone(built, s3):
    run = RunDirectory(f"{s3}/run")
    write_dataset(built, SIDES, QaSettings(), run)
    place, question = next(iter(published(run).values()))
    say(run, place, Verdict(subject=question, question=None))
    assert write_dataset(built, SIDES, QaSettings(), run)[0].quality.outcomes == {"deleted": 1}
    assert question.id not in published(run)
    edits = files.listing(run.path("reviews"))
    (line,) = write_dataset(built[1:], SIDES, QaSettings(), run)[1]
    assert line.startswith(f"{MAIN}/")
    assert line.endswith("its clip is no longer in the run")
    assert files.listing(run.path("reviews")) == edits
