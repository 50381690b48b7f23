import json
from pathlib import Path

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file

from rise_ray.formats.codecs import Codec
from rise_ray.formats.shards import Index
from rise_ray.inputs import InputError
from rise_ray.vlm import features, memory
from rise_ray.vlm.dataset import divide
from rise_ray.vlm.job import Job, variants
from rise_ray.vlm.predictor import Predictor
from rise_ray.vlm.schedule import schedule
from rise_ray.vlm.settings import ModelSettings, PredictSettings, TrainSettings
from rise_ray.vlm.template import Template
from rise_ray.vlm.training import Trainer, rate_factor
from tests.vlm import plain
from tests.vlm.tiny import PIXELS, make_sample, write_dataset


class Killed(Exception):
    pass


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("shards"), {"a": [5, 3], "b": [3]}, {"c": [2]})


@pytest.fixture
def job(tiny, shards, tmp_path):
    def make(name, key="key", family="smolvlm", precision="float32", **changes):
        model = ModelSettings(name=tiny(family), pixels=PIXELS, precision=precision)
        train = {"batch_questions": 4, "clips_per_step": 2, "epochs": 2, "learning_rate": 1e-3, "checkpoint_seconds": 0}
        folders = {"adapter": str(tmp_path / name), "scratch": str(tmp_path / f"{name}-scratch"), "shards": shards}
        return Job(variant=variants(model)[0], model=model, train=TrainSettings(**train | changes), key=key, **folders)

    return make


def weights(job):
    return torch.cat(
        [w.flatten() for _, w in sorted(load_file(Path(job.adapter, "adapter_model.safetensors")).items())]
    )


def record(job):
    return json.loads(Path(job.adapter, "training.json").read_text())


def kill(job, step, device="cpu"):
    def tell(news):
        if news == step:
            raise Killed

    with pytest.raises(Killed):
        Trainer(job, device, tell).run()


def test_the_adapter_equals_that_of_a_plain_loop_over_the_same_batches(job, tmp_path):
    ours = job("ours")
    Trainer(ours, "cpu").run()

    network = transformers.AutoModelForImageTextToText.from_pretrained(ours.model.name)
    processor = transformers.AutoProcessor.from_pretrained(ours.model.name)
    torch.manual_seed(0)
    network = peft.get_peft_model(network, peft.LoraConfig(r=8, lora_alpha=16, target_modules=r".*text_model.*_proj"))
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0)
    samples = [stored.read(ours.shards) for stored in divide(Index.read(ours.shards), ours.train)[0]]
    losses = []
    options = {"do_image_splitting": False, "do_resize": False}
    for number, step in enumerate(schedule([5, 3, 3], ours.train)):
        pairs = [(samples[s].images, samples[s].clip.questions[q]) for portion in step for s, q in portion]
        loss = network(**plain.encode(processor, options, Codec(), pairs, answers=True)).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.param_groups[0]["lr"] = 1e-3 * rate_factor(number, 6)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    theirs = job("theirs")
    network.save_pretrained(theirs.adapter)

    assert record(ours)["losses"] == pytest.approx(losses, rel=1e-5)
    assert (weights(ours) - weights(theirs)).norm() < 1e-4 * weights(theirs).norm()


def test_a_killed_run_resumes_and_ends_with_the_same_adapter(job, device):
    whole, broken = job("whole"), job("broken", checkpoint_seconds=0)
    Trainer(whole, device).run()
    kill(broken, 2, device)
    kill(broken, 4, device)
    Trainer(broken, device).run()
    assert record(broken)["resumed_after_step"] == 4
    assert record(broken)["questions_trained"] == 22
    torch.testing.assert_close(weights(broken), weights(whole), rtol=0, atol=0 if device == "cpu" else 1e-4)


def test_other_settings_start_afresh_with_logs_of_their_own(job):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    kill(job("run", key="old"), 4)
    new = job("run", key="new", epochs=1, validation=["b"])
    kill(new, 1)
    Trainer(new, "cpu").run()
    logs = EventAccumulator(f"{new.adapter}/tensorboard").Reload()
    assert [(event.step, event.value) for event in logs.Scalars("loss")] == list(enumerate(record(new)["losses"], 1))
    assert [event.value for event in logs.Scalars("validation_loss")] == record(new)["validation_losses"]
    assert (record(new)["resumed_after_step"], record(new)["questions_trained"]) == (1, 8)


def test_features_are_computed_once_and_the_limit_changes_no_result(job):
    cached, uncached = job("cached", family="qwen3_vl"), job("uncached", family="qwen3_vl", cache_gib=0)
    for each in (cached, uncached):
        Trainer(each, "cpu").run()
    assert record(cached)["vision_passes"] == 3
    assert record(uncached)["vision_passes"] > 6
    assert torch.equal(weights(cached), weights(uncached))


def test_the_cache_leaves_the_disk_alone_once_other_workers_have_taken_half(job, monkeypatch):
    free = iter([2**40])
    monkeypatch.setattr(features, "_free_bytes", lambda: next(free, 2**39))
    Trainer(run := job("run"), "cpu").run()
    assert record(run)["vision_passes"] > 6


def test_weights_that_do_not_fit_the_gpu_are_bad_input(job, monkeypatch):
    def full(*arguments):
        raise torch.OutOfMemoryError

    run = job("run")
    monkeypatch.setattr(transformers.PreTrainedModel, "to", full)
    with pytest.raises(InputError, match="which its GPU does not have free"):
        Predictor(run.variant, run.model, PredictSettings(), "cpu")


@pytest.mark.parametrize("family", ["smolvlm", "qwen2_5_vl"])
def test_training_lowers_the_loss_and_changes_only_the_tuned_replies(job, device, family):
    run = job("run", family=family, precision="auto", learning_rate=1e-2, batch_questions=12, epochs=6)
    Trainer(run, device).run()
    assert record(run)["losses"][-1] < record(run)["losses"][0] - 0.5
    arguments, sample = (run.variant, run.model, PredictSettings(max_tokens=3), device), make_sample("c", 0, 7)
    zero_shot, tuned, again = Predictor(*arguments, run.adapter).answer(sample, [False, True, False])
    assert zero_shot == again == Predictor(*arguments).answer(sample, [False])[0] != tuned
    assert len(tuned.predictions) == 6


def test_spelt_choices_are_taught_with_their_words(job, monkeypatch):
    taught, answer = [], Template.answer
    monkeypatch.setattr(Template, "answer", lambda self, text: taught.append(text) or answer(self, text))
    Trainer(job("run", spell_choices=True, epochs=1), "cpu").run()
    assert "no\nAnswer: B" in taught
    assert not {"A", "B"} & set(taught)


def test_a_job_too_large_for_the_device_is_refused_before_it_starts(job, monkeypatch):
    monkeypatch.setattr(memory, "capacity", lambda device: 2**20)
    with pytest.raises(InputError, match=r"model.pixels: a clip's frames take \d+ tokens"):
        Trainer(job("run"), "cpu")


def test_a_loss_that_overflows_writes_no_adapter(job):
    run = job("run", learning_rate=1e30)
    with pytest.raises(InputError, match=r"train\.learning_rate"):
        Trainer(run, "cpu").run()
    assert not Path(run.adapter, "adapter_model.safetensors").exists()


@pytest.mark.parametrize(
    ("names", "message"), [(["c"], "'c' is not an intersection of the training split"), (["a", "b"], "leave one")]
)
def test_validation_never_takes_a_test_intersection_or_all_others(shards, names, message):
    with pytest.raises(InputError, match=message):
        divide(Index.read(shards), TrainSettings(validation=names))


def test_the_smallest_of_eight_intersections_validates_by_default(tmp_path, shards):
    index = Index.read(write_dataset(tmp_path, {name: [1 if name == "e" else 2] for name in "abcdefgh"}, {"z": [1]}))
    trained, held = divide(index, TrainSettings())
    assert ([stored.entry.intersection for stored in held], len(trained)) == (["e"], 7)
    assert not divide(index, TrainSettings(validation=[]))[1]
    assert not divide(Index.read(shards), TrainSettings())[1]
