"""The Questions page in a real browser, through to the shards."""

import json
import re
import shutil
from urllib.parse import urlencode

from playwright.sync_api import expect

from rise_ray import api
from rise_ray.formats.edits import Draft
from rise_ray.formats.shards import Index, read_clips
from rise_ray.formats.verdicts import Place, Review, Verdict
from rise_ray.qa.agreement import plain_answer
from rise_ray.qa.drafts import draw
from rise_ray.qa.review.progress import open_log
from rise_ray.qa.review.sheets import Sheets
from rise_ray.storage.run_directory import RunDirectory, encode_id_path
from tests.review.helpers import on_screen, saving

MARKUP = '<img src=x onerror="alert(1)">'


def asked(run, split):
    """By id, each question with its sample's name."""
    return {
        question.id: (question, encode_id_path(*Place.at(clip.intersection, clip.recording, clip.camera, clip.start)))
        for clip in read_clips(str(run.out / "shards"), split)
        for question in clip.questions
    }


def of_format(run, split, form):
    return [pair for pair in asked(run, split).values() if pair[0].format == form and pair[0].answer and pair[0].refs]


def go_to(page, question, name, pass_name="all"):
    page.evaluate(
        "hash => (location.hash = hash)", urlencode({"pass": pass_name, "clip": name, "question": question.id})
    )
    page.reload()
    expect(page.locator(f".card[data-id='{question.id}']")).to_be_visible()


def press(page, *keys):
    with saving(page):
        for key in keys:
            page.keyboard.press(key)


def spot(page, x, y):
    return on_screen(page.locator("canvas"), (x * 0.64, y * 0.36))


def drag(page, x1, y1, x2, y2):
    """On the grid."""
    page.mouse.move(*spot(page, x1, y1))
    page.mouse.down()
    page.mouse.move(*spot(page, x2, y2), steps=2)
    page.mouse.up()


def near(boxes, others):
    return len(boxes) == len(others) and all(
        abs(a - b) <= 2 for one, other in zip(boxes, others, strict=True) for a, b in zip(one, other, strict=True)
    )


def other_option(question):
    """Its key, and its text."""
    return next((str(n), text) for n, text in enumerate(question.options.values(), 1) if text != plain_answer(question))


def count(page, pass_name):
    return page.locator(f"[data-pass={pass_name}] .count")


def test_every_format_is_revised_and_reaches_the_shard(run, serve, visit):
    page, before = visit(serve(run.out), "questions"), asked(run, "train")
    forms = ("choice", "boxes", "future_boxes", "text")
    choice, boxes, future, text = (of_format(run, "train", form)[0] for form in forms)
    doomed = of_format(run, "train", "choice")[1]

    def revise(pair):
        go_to(page, *pair)
        page.keyboard.press("z")
        page.keyboard.press("r")

    go_to(page, *choice)
    press(page, other_option(choice[0])[0])
    go_to(page, *doomed)
    press(page, "x")
    revise(boxes)
    x1, y1, x2, y2 = boxes[0].answer[0]
    drag(page, x2, y2, min(x2 + 30, 990), min(y2 + 30, 990))
    drag(page, 90, 60, 20, 10)
    press(page, "Enter")
    revise(future)
    expect(page.locator(".player")).to_have_attribute("data-time", "future")
    page.keyboard.press("k")
    drag(page, 20, 20, 80, 70)
    press(page, "Enter")
    revise(text)
    page.keyboard.press("Control+a")
    page.keyboard.type(MARKUP)
    press(page, "Enter")

    go_to(page, *text)
    expect(page.locator(".sentence")).to_have_text(f"Answer: {MARKUP}")
    page.keyboard.press("n")
    page.keyboard.type("lane_change\n")
    page.keyboard.press("Enter")
    expect(page.locator("#toasts")).to_contain_text("Draw ref 1 first")
    drag(page, 20, 20, 80, 70)
    press(page, "2", "Enter")
    expect(page.locator(".card .badge")).to_have_text("added · once")
    sheet = Sheets.read(RunDirectory(str(run.out))).entries[text[1]].read(RunDirectory(str(run.out)))
    clicked, drawn = min(sheet.masks, key=lambda box: (box[2] - box[0]) * (box[3] - box[1])), (120, 20, 160, 60)
    page.keyboard.press("n")
    page.keyboard.type("pairs\n")
    drag(page, 5, 5, 995, 700)
    drag(page, *drawn)
    page.keyboard.press("Enter")
    expect(page.locator("#toasts")).to_contain_text("A pair needs its second road user")
    page.mouse.click(*spot(page, (clicked[0] + clicked[2]) / 2, (clicked[1] + clicked[3]) / 2))
    press(page, "Enter")
    page.keyboard.press("n")
    page.keyboard.type("stop_lines\n")
    for corners in ((5, 5, 995, 700), (300, 40, 100, 20), (500, 40, 600, 20)):
        drag(page, *corners)
    press(page, "Enter")
    expect(page.locator(".sentence")).to_have_text("Answer: 2 lines")
    page.keyboard.press("r")
    page.mouse.click(*spot(page, 550, 30))
    page.keyboard.press("Delete")
    drag(page, 100, 20, 120, 90)
    press(page, "Enter")
    page.keyboard.press("p")
    expect(page.locator(".progress tbody tr").first).to_contain_text("100.0%")

    summary = run.again()
    assert (summary["track"].done, summary["qa"].done) == (0, 0)
    after = {key: question for key, (question, _) in asked(run, "train").items()}
    pairs, new, lines = sorted(
        (after.pop(key) for key in after.keys() - before.keys()), key=lambda question: question.type
    )
    assert (new.type, plain_answer(new)) == ("lane_change", "yes")
    assert near(new.refs, [(20, 20, 80, 70)])
    assert plain_answer(after.pop(choice[0].id)) == other_option(choice[0])[1]
    grown = (x1, y1, min(x2 + 30, 990), min(y2 + 30, 990))
    assert near(after.pop(boxes[0].id).answer, [grown, *boxes[0].answer[1:], (20, 10, 90, 60)])
    assert near(lines.answer, [(300, 40, 120, 90)])
    assert near(after.pop(future[0].id).answer, [future[0].answer[0], (20, 20, 80, 70), future[0].answer[2]])
    assert near(*pairs.answer, [drawn, clicked])
    assert after.pop(text[0].id).answer == MARKUP
    edited = {pair[0].id for pair in (choice, boxes, future, text, doomed)}
    assert after == {key: question for key, (question, _) in before.items() if key not in edited}


def test_flags_come_first_and_three_people_settle_a_question(run, serve, visit):
    flagged, name = of_format(run, "test", "choice")[-1]
    place, path = Place.named(name), run.out / "work/questions/south/r0/part.json"
    key, rival = other_option(flagged)
    flag = {"id": flagged.id, "type": flagged.type, "camera": place.camera, "start": place.seconds}
    flags = [flag | {"geometry": plain_answer(flagged), "model": rival}]
    path.write_text(json.dumps(json.loads(path.read_text()) | {"flags": flags}))
    (run.out / "work/markers/shards.json").unlink()
    assert "the Oracles disagree on 1 questions" in str(run.again())
    trained, link = Index.read(str(run.out / "shards")).of("train"), serve(run.out)
    stamps = [(run.out / "shards" / shard.path).stat().st_mtime_ns for shard in trained]

    ada = visit(link, "questions")
    expect(ada.locator(".card")).to_have_attribute("data-id", flagged.id)
    expect(ada.locator(".versions")).to_contain_text("The model disagrees")
    press(ada, "a")
    expect(ada.locator(f".card[data-id]:not([data-id='{flagged.id}'])")).to_be_visible()
    second = ada.locator(".card").get_attribute("data-id")
    press(ada, "x")
    press(ada, "Control+z")
    expect(ada.locator(".card")).to_have_attribute("data-id", second)
    press(ada, "a")
    third = ada.locator(".card").get_attribute("data-id")
    ada.keyboard.press("d")
    ada.keyboard.type("too far")
    press(ada, "Enter")
    expect(count(ada, "second")).to_have_text("0")

    bob = visit(link, "questions", "Bob")
    expect(count(bob, "second")).to_have_text("2")
    bob.keyboard.press("q")
    expect(bob.locator(".card")).to_have_attribute("data-id", second)
    press(bob, "a")
    expect(bob.locator(".card")).to_have_attribute("data-id", flagged.id)
    press(bob, key)
    expect(bob.locator(".empty")).to_contain_text("Nothing waits for your second check")
    summary = str(run.again("qa.test_questions=reviewed"))
    assert "Ada and Bob disagree" in summary
    assert "doubted by Ada" in str(api.status(run.out))
    assert set(asked(run, "test")) == {second}

    cy = visit(link, "questions", "Cy")
    cy.locator("[data-pass=doubtful]").click()
    expect(cy.locator(".card")).to_have_attribute("data-id", third)
    expect(cy.locator(".versions q")).to_have_text("too far")
    press(cy, "x")
    expect(cy.locator(".card")).to_have_attribute("data-id", flagged.id)
    press(cy, "v", "v", "a")
    assert "not applied" not in str(run.again("qa.test_questions=checked_twice"))
    final = asked(run, "test")
    assert (set(final), plain_answer(final[flagged.id][0])) == ({second, flagged.id}, rival)
    assert Index.read(str(run.out / "shards")).of("train") == trained
    assert [(run.out / "shards" / shard.path).stat().st_mtime_ns for shard in trained] == stamps


def test_a_conflict_between_two_servers_is_shown(run, serve, visit):
    pair = of_format(run, "test", "choice")[0]
    ada, bob = (visit(serve(run.out), "questions", name) for name in ("Ada", "Bob"))
    for page in (ada, bob):
        go_to(page, *pair)
    ada.keyboard.press("r")
    press(bob, "x")
    press(ada, other_option(pair[0])[0], "Enter")
    expect(ada.locator("#toasts")).to_contain_text("Bob and Ada made conflicting edits")
    expect(count(bob, "doubtful")).to_have_text("1")
    bob.locator("[data-pass=doubtful]").click()
    expect(bob.locator(".versions li")).to_contain_text(["The Oracle answered", "Bob deleted", "Ada revised"])
    assert "conflicting edits" in str(run.again())
    assert pair[0].id not in asked(run, "test")


def test_the_audit_is_blind_and_reaches_the_card(run, serve, visit):
    labels = {key: q for key, (q, _) in (asked(run, "train") | asked(run, "test")).items() if q.format != "text"}

    def drawn(seed):
        return [labels[key] for key in sorted(labels, key=lambda key: draw(seed, key))[:3]]

    seed = next(seed for seed in range(9999) if all(len(getattr(q, "options", ())) == 2 for q in drawn(seed)))
    settings = "qa.audit_size=3", f"qa.audit_seed={seed}"
    run.again(*settings)
    link, shards = serve(run.out), Index.read(str(run.out / "shards")).shards
    for name, mistakes in (("Ada", {0}), ("Bob", {0, 1})):
        page, replies = visit(link, "questions", name), []
        page.locator("[data-pass=audit]").click()
        expect(page.locator("aside")).to_contain_text("3 to go")
        audit = page.url
        page.goto("about:blank")  # the browser forgets the replies to a page that it has left
        page.on("response", lambda reply, seen=replies: "api/questions" in reply.url and seen.append(reply))
        page.goto(audit)
        for turn, label in enumerate(drawn(seed)):
            expect(page.locator("aside")).to_contain_text(f"{3 - turn} to go")
            expect(page.locator(".options [aria-pressed=true]")).to_have_count(0)
            press(page, other_option(label)[0] if turn in mistakes else str("AB".index(label.answer) + 1))
        expect(page.locator(".empty")).to_contain_text("Your part of the audit is done")
        assert len(replies) >= 5
        for reply in replies:
            sent = json.dumps(reply.json() | {"types": None})
            assert not re.search(r'"(answer|credit|label|right)"', sent)
    run.again(*settings)
    card = (run.out / "shards/README.md").read_text()
    assert "Label accuracy: 66.7% (95% interval 20.8% to 93.9%). People answered 3 random questions" in card
    assert "Agreement between reviewers: 66.7% of 3 pairs, with a free-marginal kappa of 0.33" in card
    assert Index.read(str(run.out / "shards")).shards == shards


def test_a_refused_edit_a_lost_clip_and_a_run_without_questions(run, serve, visit):
    link, pair = serve(run.out), of_format(run, "test", "choice")[0]
    page = visit(link, "questions")
    go_to(page, *pair)
    page.keyboard.press("r")
    page.get_by_label("Wording").fill("What of {7}?")
    page.keyboard.press("Enter")
    expect(page.locator("#toasts")).to_contain_text("The wording must be a sentence that names {0}")
    expect(page.get_by_label("Wording")).to_have_value("What of {7}?")
    page.keyboard.press("Escape")
    press(page, "Escape", "a")
    assert all("400" in error or "wording" in error for error in page.errors)
    page.errors.clear()

    log = run.out / "reviews/questions" / pair[1]
    log.rename(log.with_name("000999000"))
    page.goto(f"{link}?page=questions&again#pass=lapsed")
    expect(page.locator(".notice")).to_contain_text("its clip is no longer in the run")
    press(page, "x")
    expect(page.locator(".empty")).to_contain_text("Every edit applies")

    page.goto("about:blank")
    shutil.rmtree(run.out / "work/sheets")
    page.goto(f"{link}?page=questions")
    expect(page.locator(".empty")).to_contain_text("There are no questions to review yet")


def test_a_reviewed_clip_stays_though_mining_prefers_another(run):
    question, name = of_format(run, "test", "choice")[0]
    place = Place.named(name)._replace(start="000000400")
    assert place.seconds not in {clip.start for clip in read_clips(str(run.out / "shards"), "test")}
    verdict = Verdict(subject=question, question=question, own=True)
    open_log(RunDirectory(str(run.out)), place).add(Draft[Review](id="0" * 32, author="Ada", body=verdict))
    assert "reviewed_clips" in str(api.status(run.out))
    assert [run.again()["qa"].done for _ in range(2)] == [1, 0]
    assert asked(run, "test")[question.id] == (question, encode_id_path(*place))
