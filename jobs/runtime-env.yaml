# The runtime environment of every job here. Nodes have rise-ray installed (cluster/Dockerfile), so nothing is uploaded.
# Ray logs this file and shows it on the dashboard: keep keys and tokens out of it, and give them to the nodes instead.
env_vars:
  HF_HUB_DISABLE_TELEMETRY: "1"
  HF_HUB_DISABLE_PROGRESS_BARS: "1"
  OPENBLAS_NUM_THREADS: "1" # actors share cores
  PYTHONUNBUFFERED: "1"
  RAY_SCHEDULER_EVENTS: "0" # a cluster at its limit would say every few seconds that it cannot grow
  # AWS_ENDPOINT_URL: https://s3.example.org     for S3 that is not Amazon's, unless the nodes have it
