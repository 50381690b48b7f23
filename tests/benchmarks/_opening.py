"""How long the Questions page takes to open a run of 100,000 questions, in real Chromium. It exits with 1 above 2 s.

The time runs from following the link of a server that has just started, to the first question drawn on its 1080p frame.
The run is one simulated recording's questions, filed under as many recordings as it takes.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from statistics import median

from _questions import truth
from playwright.sync_api import sync_playwright

from rise_ray.config import Settings
from rise_ray.formats.edits import Edit
from rise_ray.formats.verdicts import Place, Review, Verdict
from rise_ray.qa.build import build_recording
from rise_ray.qa.dataset import write_dataset
from rise_ray.qa.review.docket import Docket
from rise_ray.qa.review.progress import open_log
from rise_ray.qa.review.sheets import Sheets
from rise_ray.qa.settings import QaSettings
from rise_ray.qa.splits import Sides
from rise_ray.recordings.manifest import Manifest
from rise_ray.run_metadata import RunMetadata
from rise_ray.simulation.scene import write_scene
from rise_ray.simulation.settings import SceneSettings
from rise_ray.storage.run_directory import RunDirectory

QUESTIONS, EDITS, ROUNDS, TARGET = 100_000, 40_000, 3, 2.0


def large_run(folder):
    """Gives the run, and each sample's sheet."""
    scene = SceneSettings(id="site", seed=3, seconds=9, fps=5, cameras=2, image_size=(1920, 1080), density=1.5)
    true, settings = truth(write_scene(scene, f"{folder}/scene")).in_region(), QaSettings()
    small, run = RunDirectory(f"{folder}/small"), RunDirectory(f"{folder}/run")
    build_recording(true.footage, true.tracks, true.observations, true.rig, settings, small.work("part"), folder)
    write_dataset([small.work("part")], Sides(intersections={"site": "train"}), settings, small)
    originals = {Place.named(name): entry.read(small) for name, entry in Sheets.read(small).entries.items()}
    docket, sheets, recordings, asked = Docket(run, settings), {}, [], 0
    for number in count():
        recordings.append(true.footage.recording.model_copy(update={"id": f"r{number}"}))
        for original, sheet in originals.items():
            sheets[place := original._replace(recording=f"r{number}")] = sheet
            asked += len(docket.publish(place, "train", sheet))
        docket.file("train")
        if asked >= QUESTIONS:
            break
    docket.close()
    site = true.footage.intersection.model_copy(update={"recordings": recordings})
    RunMetadata(manifest=Manifest(intersections=[site]), settings=Settings()).write(run)
    print(f"{asked:,} questions in {len(sheets):,} samples")
    return run, sheets


def accept_many(run, sheets):
    """In the order of the first pass, and unknown to any cache."""
    left = EDITS
    for place, sheet in sheets.items():
        folder, after = Path(open_log(run, place).folder), ()
        for question in sheet.questions[:left]:
            body = Verdict(subject=question, question=question)
            edit = Edit[Review](id=uuid.uuid4().hex, author="Bob", after=after, body=body, time=datetime.now(UTC))
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{edit.id}.json").write_text(edit.model_dump_json())
            left, after = left - 1, (edit.id,)


def opening(browser, run, seen):
    """Seconds: for the server to start, to the first question, and to a count of all edits."""
    start = time.perf_counter()
    command = [Path(sys.executable).with_name("rise"), "review", run.root]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, browser.new_context() as context:
        try:
            link = next(found[0] for line in server.stdout if (found := re.search(r"http://\S+", line)))
            started, page = time.perf_counter() - start, context.new_page()
            page.set_default_timeout(150_000)
            page.add_init_script("localStorage.author = 'Ada'")
            start = time.perf_counter()
            page.goto(f"{link}?page=questions", wait_until="commit")
            page.wait_for_function(
                "() => document.querySelector('.card') && document.querySelector('canvas').viewer.bitmap"
            )
            shown = time.perf_counter() - start
            page.wait_for_selector("#page[data-counted]")
            assert page.get_by_text(re.compile(f"^{seen:,} of ")).is_visible()
            return started, shown, time.perf_counter() - start
        finally:
            server.terminate()


def figures(name, rounds):
    started, shown, counted = map(median, zip(*rounds, strict=True))
    print(
        f"{name}: opens in {shown:.2f} s, and has counted all in {counted:.2f} s. The server starts in {started:.2f} s"
    )
    return {name: shown, f"{name}_counted": counted}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        run, sheets = large_run(scratch)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        found = figures("no_edits", [opening(browser, run, 0) for _ in range(ROUNDS)])
        accept_many(run, sheets)
        found |= figures("edits_never_counted", [opening(browser, run, EDITS)])
        found |= figures("edits", [opening(browser, run, EDITS) for _ in range(ROUNDS)])
    missed = [name for name in ("no_edits", "edits_never_counted", "edits") if found[name] > TARGET]
    print(json.dumps(found | {"missed": missed}))
    sys.exit(bool(missed))
