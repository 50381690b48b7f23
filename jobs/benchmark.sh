#!/usr/bin/env bash
# Predictions, then scores and the report, with the settings that DIR records.
# usage: jobs/benchmark.sh DIR [OPTIONS]
# RAY_API_SERVER_ADDRESS names the cluster. Paths are those that its nodes see: s3://, or a shared disk.
exec ray job submit --runtime-env "$(dirname "$0")/runtime-env.yaml" -- sh -c 'rise predict "$@" && rise score "$@"' sh "$@"
