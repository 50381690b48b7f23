"""The reference, the example manifests and the cluster files agree with the code that reads them."""

import json
import os
import re
from pathlib import Path
from unittest.mock import patch

import pytest
import yaml

from rise_ray.inputs import parse_yaml, validate
from rise_ray.recordings import manifest
from tests.pipeline.helpers import ROOT
from tests.reference import reference


def test_the_reference_is_current():
    fix = "run: python -m tests.reference > docs/reference.md"
    assert (ROOT / "docs/reference.md").read_text() == reference(), fix


@pytest.mark.parametrize("name", ["reference", "roundabout"])
def test_example_manifests_are_valid(name):
    path = ROOT / f"manifests/{name}.yaml"
    (site,) = validate(manifest.Manifest, parse_yaml(path.read_text(), name), name).intersections
    assert all(5 < camera.calibration().centre[2] < 15 for camera in site.cameras if camera.calibrated)


def test_the_reference_manifest_has_every_key():
    text = (ROOT / "manifests/reference.yaml").read_text()
    models = [getattr(manifest, name) for name in ("Manifest", "Intersection", "Camera", "Recording", "View")]
    assert not [key for model in models for key in model.model_fields if not re.search(rf"\b{key}:", text)]


def test_the_autoscaler_file_fits_ray_s_schema_and_keeps_the_dashboard_private():
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(yaml.safe_load((ROOT / "cluster/aws.yaml").read_text()))
    validate_config(config)
    assert "--dashboard-host=127.0.0.1" in config["head_start_ray_commands"][-1]


def test_the_container_that_ray_s_launcher_starts_on_a_worker_has_the_gpus_and_the_token():
    from ray.autoscaler._private.auth_token import AUTH_TOKEN_REMOTE_PATH
    from ray.autoscaler._private.command_runner import DockerCommandRunner

    image = json.dumps(re.findall(r"\b[A-Z_]+=\S+", (ROOT / "cluster/Dockerfile").read_text()))
    config, commands = yaml.safe_load((ROOT / "cluster/aws.yaml").read_text()), []

    def answer(command, *_, **__):
        commands.append(command)
        return image.encode() if ".Config.Env" in command else b""

    with patch("ray.autoscaler._private.command_runner.SSHCommandRunner") as ssh:
        ssh.return_value.configure_mock(run=answer, cluster_name=config["cluster_name"])
        runner = DockerCommandRunner(config["docker"])
        runner.run_init(as_head=False, file_mounts={AUTH_TOKEN_REMOTE_PATH: "token"}, sync_run_yet=True)
    assert commands[-1].startswith("docker run ")
    assert ":/home/ray/.ray/auth_token " in commands[-1]
    assert " --gpus all " in commands[-1]


def test_the_runtime_environment_fits_ray_s_schema():
    from ray.runtime_env import RuntimeEnv

    assert RuntimeEnv(**yaml.safe_load((ROOT / "jobs/runtime-env.yaml").read_text())).env_vars()


@pytest.fixture
def rayjob():
    return yaml.safe_load((ROOT / "cluster/rayjob.yaml").read_text())


@pytest.fixture
def ray_cluster(rayjob):
    return rayjob["spec"]["rayClusterSpec"]


@pytest.mark.skipif("KUBERAY_CRD" not in os.environ, reason="KUBERAY_CRD names no ray.io_rayjobs.yaml")
def test_the_rayjob_fits_kuberay_s_crd(rayjob, ray_cluster):
    from jsonschema import Draft4Validator, validators

    def known_properties(validator, properties, value, schema):
        """Kubernetes refuses the fields that a schema does not name, where JSON Schema allows them."""
        for keyword, argument in (("properties", properties), ("additionalProperties", False)):
            yield from Draft4Validator.VALIDATORS[keyword](validator, argument, value, schema)

    crd = yaml.load(Path(os.environ["KUBERAY_CRD"]).read_bytes(), yaml.CSafeLoader)["spec"]
    served = {f"{crd['group']}/{version['name']}": version for version in crd["versions"] if version["served"]}
    strict = validators.extend(Draft4Validator, {"properties": known_properties})
    validator = strict(served[rayjob["apiVersion"]]["schema"]["openAPIV3Schema"])
    assert rayjob["kind"] == crd["names"]["kind"]
    validator.validate(rayjob)

    ray_cluster["authOptions"]["mode"], ray_cluster["rayVersion"], rayjob["spec"]["backofLimit"] = "Token", 2.61, 2
    del ray_cluster["workerGroupSpecs"][0]["groupName"]
    refusals = sorted(error.validator for error in validator.iter_errors(rayjob))
    assert refusals == ["enum", "properties", "required", "type"]


def test_the_rayjob_has_the_image_s_ray_and_the_jobs_environment(rayjob, ray_cluster):
    assert f"\nray=={ray_cluster['rayVersion']}\n" in (ROOT / "constraints.txt").read_text()
    environment = rayjob["spec"]["runtimeEnvYAML"]
    assert yaml.safe_load(environment) == yaml.safe_load((ROOT / "jobs/runtime-env.yaml").read_text())


def test_the_rayjob_s_pods_fit_kubernetes_schema(ray_cluster):
    from kubernetes_validate import ValidationError, validate

    for group in (ray_cluster["headGroupSpec"], *ray_cluster["workerGroupSpecs"]):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "node"}} | group["template"]
        validate(pod, "1.34", strict=True)
    pod["spec"]["containers"][0]["envFrm"] = []
    with pytest.raises(ValidationError):
        validate(pod, "1.34", strict=True)


def test_ray_s_autoscaler_reads_the_rayjob_s_cluster(ray_cluster):
    from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr

    resource = {"metadata": {"name": "rise-ray", "namespace": "default"}, "spec": ray_cluster}
    nodes = _derive_autoscaling_config_from_ray_cr(resource)["available_node_types"]
    assert not nodes["headgroup"]["resources"].get("CPU")
    assert (nodes["gpu"]["min_workers"], nodes["gpu"]["max_workers"], nodes["gpu"]["resources"]["GPU"]) == (0, 8, 1)


def test_docker_s_parser_reads_the_dockerfile_and_what_it_copies_is_in_the_build():
    import dockerfile

    commands = dockerfile.parse_file(str(ROOT / "cluster/Dockerfile"))
    assert {command.cmd.lower() for command in commands} <= set(dockerfile.all_cmds())
    copied = {source for command in commands if command.cmd == "COPY" for source in command.value[:-1]}
    assert copied == set(re.findall(r"^!(.*)", (ROOT / "cluster/Dockerfile.dockerignore").read_text(), re.MULTILINE))
    assert all((ROOT / source).exists() for source in copied)
