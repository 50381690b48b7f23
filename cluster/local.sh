#!/usr/bin/env bash
# A Ray cluster on this machine, for trying jobs: a head that does no work, and one-CPU worker nodes.
# It listens on loopback alone, calls nobody, and ends with this script (Ctrl-C), leaving any other Ray running.
#
# usage: cluster/local.sh [WORKERS]     with the project's environment active, and any AWS_* variables exported
# Clients need RAY_AUTH_MODE=token and this script's RAY_AUTH_TOKEN: it prints where to read them.
set -euo pipefail
workers=${1:-2}
port=${RAY_PORT:-6379}
dashboard=${RAY_DASHBOARD_PORT:-8265}

scratch=$(mktemp -d)
nodes=()
stop() {
  trap '' INT TERM
  # The head goes last, so that no worker waits for it.
  for ((node = ${#nodes[@]} - 1; node >= 0; node--)); do
    kill "${nodes[node]}" 2>/dev/null && wait "${nodes[node]}" || true
  done
  rm -rf "$scratch"
}
trap stop EXIT

unset RAY_ADDRESS RAY_API_SERVER_ADDRESS # those of another cluster, which this one's workers would call
export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled://
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN=${RAY_AUTH_TOKEN:-$(python -c 'import secrets; print(secrets.token_hex(32))')}
# Without this file in its home, Ray's dashboard asks three clouds' metadata addresses who hosts it.
echo '{}' >"$scratch/ray_bootstrap_config.yaml"
# Jobs' drivers run on the head, and must still find the user's models and credentials.
export HF_HOME=${HF_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/huggingface}
export AWS_CONFIG_FILE=${AWS_CONFIG_FILE:-$HOME/.aws/config}
export AWS_SHARED_CREDENTIALS_FILE=${AWS_SHARED_CREDENTIALS_FILE:-$HOME/.aws/credentials}

# The `ray` command. In its loopback mode Ray refuses worker nodes, and out of it they take the machine's own address.
ray_on_loopback='
from ray._private import ray_constants, services
from ray.scripts.scripts import main
ray_constants.ENABLE_RAY_CLUSTER = True
services.get_node_ip_address = lambda address=None: "127.0.0.1"
main()'

# Starts a node, and waits until it is up.
start() {
  local log=$scratch/node${#nodes[@]}.log
  PYTHONUNBUFFERED=1 python -c "$ray_on_loopback" start --block --dashboard-agent-listen-port 0 "$@" >"$log" 2>&1 &
  nodes+=($!)
  until grep -qs 'Ray runtime started' "$log"; do
    kill -0 $! 2>/dev/null || { cat "$log" >&2 && exit 1; }
    sleep 0.2
  done
}

HOME=$scratch start --head --port "$port" --dashboard-port "$dashboard" --num-cpus 0 --num-gpus 0 \
  --temp-dir "$scratch/ray"
for ((worker = 0; worker < workers; worker++)); do
  # Nodes on one machine would each count all of its GPUs, so only the first has them.
  # shellcheck disable=SC2046
  start --address "127.0.0.1:$port" --num-cpus 1 $( ((worker)) && echo --num-gpus 0)
done

cat >"$scratch/client.env" <<END
export RAY_ADDRESS=127.0.0.1:$port RAY_API_SERVER_ADDRESS=http://127.0.0.1:$dashboard
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN=$RAY_AUTH_TOKEN RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0
END
echo "Ray is up. In another shell: source $scratch/client.env"
wait "${nodes[0]}"
