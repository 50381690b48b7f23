import json
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote

import pytest

from rise_ray.formats.codecs import Codec
from rise_ray.formats.predictions import Contestant, Prediction, write_predictions
from rise_ray.formats.shards import Index, read_clips
from rise_ray.inputs import InputError
from rise_ray.recordings.manifest import Manifest
from rise_ray.reports.dataset import Dataset
from rise_ray.reports.examples import worst_cases
from rise_ray.reports.page import write_report
from rise_ray.reports.settings import DEMO_NOTICE, ReportSettings
from rise_ray.scoring.answers.evaluation import load_predictions, score_predictions
from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory
from tests.reports.samples import write_dataset

TRUTH = Codec().answer
ODD = '"><em id=odd>$\\x$ {{7*7}} é.%2F#?'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.ids, self.links, self.text = set(), [], ""
        self.feed(files.read_bytes(path).decode())

    def handle_starttag(self, tag, attributes):
        self.ids |= {value for name, value in attributes if name == "id"}
        self.links += [value for name, value in attributes if name in ("src", "href", "poster")]

    def handle_data(self, data):
        self.text += f"{data} "


def contestant(run, reply=TRUTH, model="m", **setting):
    """`reply` gives a question's text, or an exception for a failed call."""
    entry = Contestant(model=model, paths=[], **setting)
    replies = {q.id: reply(q) for clip in read_clips(run.shards, "test") for q in clip.questions}
    path = files.join(run.predictions, f"{files.safe_name(entry.name)}.jsonl")
    fields = {key: {"failure": str(r)} if isinstance(r, Exception) else {"text": r} for key, r in replies.items()}
    write_predictions(path, [Prediction(id=key, **own) for key, own in fields.items()])
    return entry.model_copy(update={"paths": [path]})


@pytest.fixture
def run(tmp_path):
    folder = RunDirectory.at(str(tmp_path / "run"))
    write_dataset(folder.shards, {"train": "other", "test": "site"})
    return folder


@pytest.mark.parametrize("remote", [False, True])
def test_a_whole_report(junction, request, remote):
    scene = junction(root=request.getfixturevalue("s3") if remote else None)
    scene.report(notes=["the MWIS hit its node limit"])
    write_dataset(scene.run.shards, {"train": "other", "test": "site"})
    models = [contestant(scene.run, lambda _: "?"), contestant(scene.run, tuned=True)]
    report = write_report(scene.run, scene.manifest, ReportSettings(notice=DEMO_NOTICE), models)

    scores = json.loads(files.read_bytes(files.join(scene.run.reports, "scores.json")))
    rows = {row["name"]: row["scores"] for kind in ("models", "references") for row in scores["benchmark"][kind]}
    assert {name: row["t_iou"]["value"] for name, row in rows.items() if "t_iou" in row} == {
        "m, zero-shot": 0,
        "m, tuned": 1,
        "Blind guesser": 1,
        "Guesser with refs": 1,
        "Constant velocity": pytest.approx(1, abs=0.01),
    }
    assert scores["dataset"]["splits"]["test"] == {
        "intersections": ["site"],
        "samples": 2,
        "questions": 12,
        "static": 4,
    }
    assert scores["dataset"]["letters"] == {"A": [4, 2], "B": [0, 2]}
    assert re.search(r"m, tuned +1.000 +- +1.000 +1.000 +1.000 +1.000 +0.0 +1.000 +0.000\n", report.text)
    page = Page(report.path)
    assert {"benchmark", "tuning", "dataset", "tracks"} <= page.ids
    for words in ("only show that the plumbing works", "holds for these sites only", "the MWIS hit its node limit"):
        assert words in page.text


def test_users_text_stays_text_and_every_link_is_to_a_file_beside_the_page(junction):
    scene = junction({ODD: {}}, name=ODD)
    scene.refine(ODD, knocked=True)
    scene.report(notes=[ODD])
    write_dataset(scene.run.shards, {"train": "other", "test": ODD}, ODD, ODD)
    model = contestant(scene.run, lambda q: ValueError(ODD) if q.format == "lines" else ODD, ODD)
    page = Page(write_report(scene.run, scene.manifest, ReportSettings(notice=ODD), [model], failures={ODD: ODD}).path)
    assert not any("odd" in name for name in page.ids)
    assert f"camera {ODD} seems to have been knocked" in page.text
    outside = {unquote(link) for link in page.links if not link.startswith(("#", "data:"))}
    assert {Path(link).name for link in outside} == {"scores.json", "overlay.mp4"}
    assert all(Path(scene.run.reports, link).is_file() for link in outside)


def test_the_page_shows_only_what_the_run_has(junction):
    scene = junction()

    def sections():
        return Page(write_report(scene.run, scene.manifest, ReportSettings()).path).ids & {
            "benchmark",
            "dataset",
            "tracks",
        }

    assert sections() == set()
    scene.report(seconds=0)
    assert sections() == {"tracks"}
    Index(shards=[]).write(scene.run.shards)
    assert sections() == {"dataset", "tracks"}
    for split in ("train", "test"):
        write_dataset(scene.run.shards, {split: "site"})
        assert sections() == {"dataset", "tracks"}


def test_several_test_intersections_and_both_frame_settings_get_their_tables(run):
    write_dataset(run.shards, {"train": "other", "test": ["east", "west"]})
    one_frame = contestant(run, lambda q: "?" if "+" in q.id else TRUTH(q), frames=1)
    report = write_report(run, None, ReportSettings(), [contestant(run), one_frame])
    text = " ".join(Page(report.path).text.split())
    assert re.search(r"By intersection east .* 1 frame 1.000 .* west .* 1 frame 0.000 .* Worst cases", text)
    assert re.search(r"Five frames against one .* Difference on 20 questions \+0.500", text)
    assert re.search(r"difference on 20 questions +\+0.500", report.text)


def test_a_large_run_links_to_the_pictures_that_the_page_leaves_out(junction):
    scene = junction()
    folder, recordings = Path(scene.report()["summary.json"]).parent, []
    for name in map(str, range(14)):
        recordings.append(scene.site.recordings[0].model_copy(update={"id": name}))
        summary = Path(shutil.copytree(folder, folder.with_name(name)), "summary.json")
        changes = {"recording": name, "notes": ["look here"] * (name == "13")}
        summary.write_text(json.dumps(json.loads(summary.read_text()) | changes))
    manifest = Manifest(intersections=[scene.site.model_copy(update={"recordings": recordings})])
    links = Page(write_report(scene.run, manifest, ReportSettings()).path).links
    assert [link for link in links if link.endswith(".png")] == [f"recordings/site/{n}/birds_eye.png" for n in (11, 12)]


def test_failed_calls_and_a_missing_reference_are_said(run):
    report = write_report(run, None, ReportSettings(), [contestant(run, lambda _: TimeoutError("timed out"))])
    assert report.scores.benchmark.models[0].scores == {}
    assert [finding[:35] for finding in report.scores.findings] == [
        "m, zero-shot: 10 calls failed: thei",
        "m, zero-shot: 10 calls: timed out",
        "there is no constant-velocity predi",
    ]


def test_another_runs_predictions_count_on_the_common_questions_only(run):
    other = contestant(run, tuned=True, split="clip-random")
    lines = Path(other.paths[0]).read_text().splitlines()
    Path(other.paths[0]).write_text("\n".join([lines[0], '{"id": "not here", "text": "A"}']))
    report = write_report(run, None, ReportSettings(), [contestant(run, lambda _: "B", tuned=True)], others=[other])
    assert re.search(r"difference on 1 question +\+1.000", report.text)
    assert "splits" in Page(report.path).ids


def test_a_question_with_the_same_id_and_other_options_is_not_common(run, tmp_path):
    theirs = RunDirectory.at(str(tmp_path / "theirs"))
    write_dataset(theirs.shards, {"train": "site", "test": "site"}, word="stop")
    other = contestant(theirs, tuned=True, split="clip-random", shards=theirs.shards)
    with pytest.raises(InputError, match="share no tuned model with common test questions"):
        write_report(run, None, ReportSettings(), [contestant(run, tuned=True)], others=[other])
    assert "which flatters a tuned model" in Page(write_report(theirs, None, ReportSettings(), [other]).path).text


def test_worst_cases_come_from_the_weakest_types_and_are_drawn_in_place(run):
    replies = {"test-0.0-choice": "B", "test-0.0-boxes": "none", "test-0.2-boxes": "[[0,0,1000,1000]]"}
    model, dataset = contestant(run, lambda q: replies.get(q.id, TRUTH(q))), Dataset.read(run.shards)
    cases = worst_cases(dataset, score_predictions(dataset.questions("test"), load_predictions(model.paths)))
    assert [case.question.id for case in cases] == ["test-0.2-boxes", "test-0.0-choice", "test-0.0-boxes"]
    drawn = {shape.role: shape.corners for shape in cases[0].shapes}
    assert (cases[0].size, drawn["reply"], drawn["truth"]) == ((320, 240), (0, 0, 320, 240), (128, 96, 160, 120))


def test_a_browser_plays_the_pages_video(junction, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("needs chromium")
    scene = junction({"a.b #1": {}}, name="a.b #1")
    scene.report()
    page = Path(write_report(scene.run, scene.manifest, ReportSettings()).path)
    probe = """<script>const video = document.querySelector("video"); video.loop = false;
        video.onended = () => { console.log(`played ${video.videoWidth} ${video.currentTime}`); };
        video.onerror = () => console.log("played nothing"); video.play();</script>"""
    page.write_text(page.read_text().replace("script-src 'none';", "") + probe)
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--enable-logging=stderr", "--remote-debugging-pipe"]
    options += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"]
    # The browser lives as long as its debugging pipe, which is this process's end of standard input.
    command = ["timeout", "60", "sh", "-c", 'exec "$@" 3<&0 4>/dev/null', "sh", browser, *options, page.as_uri()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        said = next((line for line in process.stderr if "played" in line), "")
    assert "played 322 0.6" in said
