"""The whole pipeline as one job on a head and two workers, with every input and output on S3.

usage: python -m tests.pipeline.job_scenario SCENES COPY [OPTIONS]
It leaves a copy of the run folder in COPY.
"""

import sys
from pathlib import Path

from rise_ray.storage import files
from tests.pipeline.scenario import local_cluster, serve_s3

OUT = "s3://bucket/run"


def main(scenes, copy, *options):
    serve_s3()
    s3 = files.filesystem(OUT)
    s3.mkdir("s3://bucket")
    s3.put(scenes, "s3://bucket/scenes", recursive=True)
    manifests = [f"s3://bucket/scenes/{folder.name}/manifest.yaml" for folder in sorted(Path(scenes).iterdir())]
    with local_cluster() as submit:
        assert submit("pipeline", *manifests, "--out", OUT, *options) == 0
    s3.get(OUT, copy, recursive=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
