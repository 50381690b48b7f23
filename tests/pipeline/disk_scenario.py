"""A run on a disk that is too small, and that is made a little larger after each try.

usage: python -m tests.pipeline.disk_scenario SCENES FINISHED FOLDER [SETTING...]
FINISHED is an undisturbed run. A small file system is mounted on FOLDER.
"""

import subprocess
import sys
from pathlib import Path

from rise_ray import api
from rise_ray.formats.shards import SPLITS, read_split
from rise_ray.pipeline.execution.cluster import Cluster
from tests.pipeline.helpers import DATA, TRACKS, contents, manifests, quick, rewritten, stamps

GROWTH = 1.25


def main(scenes, finished, folder, *sets):
    out, kilobytes, causes = Path(folder, "run"), 64, []
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", folder], check=True)
    with Cluster("local", cpus=2) as cluster:
        cluster.start()
        while True:
            subprocess.run(["mount", "-o", f"remount,size={kilobytes:.0f}k", folder], check=True)
            before, done = stamps(out), finished_units(out)
            try:
                failures = list(api.run(manifests(scenes), out, quick(*sets)).failures.values())
            except OSError as error:
                failures = [str(error)]
            print(f"{kilobytes:.0f} kB: {failures}", flush=True)
            assert all("No space left on device" in cause for cause in failures)
            assert not (again := done & rewritten(out, before)), again
            for path in (path for part in TRACKS for path in out.glob(f"{part}/**/*") if path.is_file()):
                assert path.read_bytes() == Path(finished, path.relative_to(out)).read_bytes(), path
            if (out / "shards/index.json").exists():
                assert all(sample.images for split in SPLITS for sample in read_split(str(out / "shards"), split))
            if not failures:
                break
            causes += failures
            kilobytes *= GROWTH
    assert len(causes) > 4
    assert contents(out, *DATA) == contents(finished, *DATA)


def finished_units(out):
    """The markers of imports and windows, which no failure of a later step withdraws."""
    paths = [path for kind in ("imports", "windows") for path in out.glob(f"work/markers/{kind}/**/*.json")]
    return {str(path.relative_to(out)) for path in paths if '"key":""' not in path.read_text()}


if __name__ == "__main__":
    main(*sys.argv[1:])
