#!/usr/bin/env bash
# LoRA on DIR/shards, with the settings that DIR records.
# usage: jobs/train.sh DIR [OPTIONS]
# RAY_API_SERVER_ADDRESS names the cluster. Paths are those that its nodes see: s3://, or a shared disk.
exec ray job submit --runtime-env "$(dirname "$0")/runtime-env.yaml" -- rise train "$@"
