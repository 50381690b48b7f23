"""A driver that is killed, and the run that goes on from it: on one CPU, and watched for any call to the outside."""

import re
import shutil
import subprocess

import psutil
import pytest

from tests.pipeline.helpers import RISE, contents, manifests, options, rewritten, stamps, wait_for


@pytest.fixture(scope="module")
def resumed(scenes, model, tmp_path_factory):
    out = tmp_path_factory.mktemp("killed") / "out"
    command = [RISE, "run", *manifests(scenes), "--out", out, *options(model, "cluster.cpus=1")]
    with subprocess.Popen(command) as driver:
        try:
            wait_for(lambda: list(out.glob("work/markers/windows/*/*/*.json")) or driver.poll() is not None)
            children = psutil.Process(driver.pid).children(recursive=True)
            agents = [child for child in children if is_alive(child) and "Agent" in child.cmdline()[0]]
        finally:
            driver.kill()
    assert not (out / "tracks").exists()
    wait_for(lambda: not any(is_alive(child) for child in children if child not in agents), 60)
    for agent in filter(is_alive, agents):  # Ray's own, which do no work and take a minute to end
        agent.kill()
    before, trace = stamps(out), out.parent / "trace"
    calls = "trace=bind,connect,sendto,sendmsg,sendmmsg"
    watch = ["strace", "-f", "-qq", "--seccomp-bpf", "-e", calls, "-e", "signal=none", "-s", "0", "-o", trace]
    subprocess.run([*watch, *command] if shutil.which("strace") else command, check=True, timeout=600)
    return out, before, trace


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_the_results_are_those_of_an_undisturbed_run_on_two_cpus(resumed, finished):
    parts = "masks", "rigs", "tracks", "observations", "shards"
    assert contents(resumed[0], *parts) == contents(finished.out, *parts)


def test_finished_work_is_not_done_again(resumed):
    out, before, _ = resumed
    finished = {name for name in before if name.startswith("work/markers/") and name.endswith(".json")}
    assert any("/windows/" in name for name in finished)
    assert not finished & rewritten(out, before)


def test_a_local_run_listens_and_calls_on_loopback_alone(resumed):
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    calls = [line for line in resumed[2].read_text().splitlines() if "AF_INET" in line]
    assert len(calls) > 50
    loopback = re.compile(r'"(127\.0\.0\.1|::1|::ffff:127\.0\.0\.1)"')
    strangers = re.compile(r"htons\((53|8265)\)")  # a name server, and another Ray's dashboard
    assert [call for call in calls if not loopback.search(call) or strangers.search(call)] == []
