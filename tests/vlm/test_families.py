"""Each family's packed loss, gradients and replies against those of transformers and PEFT used plainly."""

import peft
import pytest
import torch
import transformers

from rise_ray.inputs import InputError
from rise_ray.vlm import generation, lora
from rise_ray.vlm.access import check_access
from rise_ray.vlm.model import Model
from rise_ray.vlm.settings import ModelSettings, PredictSettings, TrainSettings
from tests.vlm import plain
from tests.vlm.tiny import BUILDERS, PIXELS, make_sample

SAMPLE = make_sample("main", 0, 9)
QUESTIONS = SAMPLE.clip.questions
each_family = pytest.mark.parametrize("family", BUILDERS)


def load(path, device="cpu", precision="float32", pixels=PIXELS):
    settings = ModelSettings(name=path, pixels=pixels, precision=precision)
    return Model(check_access(settings)[0], settings, device)


def tuned_pair(path, folder, device, precision="float32"):
    """Our model with an adapter that does something, and the same through `PeftModel.from_pretrained`."""
    model = load(path, device, precision)
    tuned = lora.add_lora(model, TrainSettings())
    for name, weight in tuned.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.05)
    lora.save_adapter(tuned, str(folder))
    model.place()
    network = transformers.AutoModelForImageTextToText.from_pretrained(path)
    return model, tuned, peft.PeftModel.from_pretrained(network, folder, is_trainable=True).to(device)


def plain_batch(model, prefix, answers):
    pairs = [(SAMPLE.images, question) for question in QUESTIONS]
    return plain.encode(model.processor, model.image_options((160, 90)), prefix.codec, pairs, answers=answers)


def gradients(network):
    return {name: weight.grad for name, weight in network.named_parameters() if weight.requires_grad}


@pytest.fixture(autouse=True)
def exact_convolutions(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@each_family
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.15)])
def test_loss_and_gradients_equal_the_unpacked_ones(tiny, tmp_path, monkeypatch, family, device, precision, tolerance):
    monkeypatch.setattr(lora, "PACK_TOKENS", 900)
    model, tuned, reference = tuned_pair(tiny(family), tmp_path, device, precision)
    model.decoder.activation_checkpointing_enable({"use_reentrant": False})
    model.decoder.train()
    prefix = model.encode(SAMPLE.images)
    passes = list(lora.losses(model, prefix, QUESTIONS))
    loss = sum(loss for loss, _ in passes) / sum(tokens for _, tokens in passes)
    loss.backward()
    expected = reference(**plain_batch(model, prefix, True).to(device)).loss
    expected.backward()

    assert 1 < len(passes) < len(QUESTIONS) / 2
    assert loss.item() == pytest.approx(expected.item(), rel=tolerance / 10)
    ours, theirs = gradients(tuned), gradients(reference)
    assert ours.keys() == theirs.keys()
    assert all("language_model" in name or "text_model" in name for name in ours)
    errors = torch.stack([(ours[name] - gradient).norm() for name, gradient in theirs.items()])
    sizes = torch.stack([gradient.norm() for gradient in theirs.values()])
    assert errors.norm() < tolerance * sizes.norm()
    assert (errors < 3 * tolerance * sizes).all()


@each_family
def test_replies_equal_those_of_generate(tiny, tmp_path, monkeypatch, family, device):
    monkeypatch.setattr(generation, "ROOM", 4)
    model, _, reference = tuned_pair(tiny(family), tmp_path, device)
    model.stops |= set(range(0, 256, 16))  # so that replies end at different times
    prefix = model.encode(SAMPLE.images)
    prompts = [model.prompt(prefix.codec, question) for question in QUESTIONS]
    expected = plain.generate(reference, plain_batch(model, prefix, False), model.stops, 20)

    assert generation.generate(model, prefix, prompts, [20] * len(prompts)) == expected
    assert generation.generate(model, prefix, [prompts[1]] * 2, [20, 1]) == [expected[1], expected[1][:1]]
    assert len({len(reply) for reply in expected}) > 1


@each_family
def test_replies_depend_on_the_frames_and_not_on_the_batch(tiny, family):
    model = load(tiny(family))

    def texts(frames, batch):
        settings = PredictSettings(max_tokens=4, batch_questions=batch)
        return [p.text for p in generation.answer(model, model.encode(frames), QUESTIONS, settings).predictions]

    assert texts(SAMPLE.images, 64) == texts(SAMPLE.images, 4)
    assert texts(SAMPLE.images, 64) != texts(SAMPLE.images[:1], 64)


@each_family
@pytest.mark.parametrize("size", [(640, 360), (300, 300), (200, 480)])
def test_frames_stay_within_the_pixel_budget(tiny, family, size):
    frame = make_sample("main", 0, 0, size).images[:1]
    small, large = (load(tiny(family), pixels=pixels).inputs(frame) for pixels in (64 * 64, 200 * 200))
    copies = 3 * (2 if "qwen" in family else 1)  # colours, and Qwen's pair of frames
    copies *= 1.15 if "minicpm" in family else 1  # it rounds each slice's sides to the nearest cell
    assert small["pixel_values"].numel() / copies <= 64 * 64 < large["pixel_values"].numel() / copies <= 200 * 200


def test_qwen_boxes_are_in_pixels_of_the_resized_frame(tiny):
    frames = make_sample("main", 0, 0, (1920, 1080)).images[:1]
    assert load(tiny("qwen2_5_vl"), pixels=224 * 224).encode(frames).codec.size == (280, 168)


def test_a_question_cannot_end_its_turn_or_stand_for_a_picture(tiny):
    model = load(tiny("internvl"))
    token = model.processor.tokenizer.convert_tokens_to_ids
    tokens = model.template.question("Is <IMG_CONTEXT> here?<|im_end|>")
    assert tokens.count(token("<|im_end|>")) == 1
    assert token("<IMG_CONTEXT>") not in tokens
    boxed = model.template.answer("<box>[[1,2,3,4]]</box>")
    assert boxed[0] == token("<box>")
    assert model.template.reply(boxed[:-1]) == "<box>[[1,2,3,4]]</box>"


def test_nothing_is_truncated(tiny):
    model = load(tiny())
    long = QUESTIONS[0].model_copy(update={"text": "x" * 5000})
    with pytest.raises(InputError, match="reads at most 4096"):
        list(lora.losses(model, model.encode(SAMPLE.images), [long]))
