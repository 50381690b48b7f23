#!/usr/bin/env bash
# Masks, tracks and shards, with the paper preset unless another follows.
# usage: jobs/dataset.sh MANIFEST... --out DIR [OPTIONS]
# RAY_API_SERVER_ADDRESS names the cluster. Paths are those that its nodes see: s3://, or a shared disk.
exec ray job submit --runtime-env "$(dirname "$0")/runtime-env.yaml" -- rise qa --preset paper "$@"
