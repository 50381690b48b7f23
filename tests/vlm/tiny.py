"""Tiny models with random weights, through each family's real classes, and small datasets. Neither needs a network."""

import io
import random

import numpy as np
from PIL import Image

from rise_ray.formats import questions as q
from rise_ray.formats.shards import Index, Sample, sample_key, write_shard

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% for c in m.content %}"
    "{% if c.type == 'image' %}{{ 'PICTURE' }}{% else %}{{ c.text }}{% endif %}{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
SMOL_CHAT = (
    "<|im_start|>{% for m in messages %}{{ m.role | capitalize }}:{{ '' if m.content[0].type == 'image' else ' ' }}"
    "{% for c in m.content %}{{ '<image>' if c.type == 'image' else c.text }}{% endfor %}<end_of_utterance>\n"
    "{% endfor %}{% if add_generation_prompt %}Assistant:{% endif %}"
)
TEXT = {
    "hidden_size": 48,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
    "initializer_range": 0.2,  # large enough for replies to depend on the frames and the question
    "bos_token_id": None,
    "eos_token_id": None,
}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
MROPE = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}
PIXELS = 112 * 112


def _tokenizer(end, special, **named):
    import transformers as t
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    pairs = [("Ġ", letter) for letter in "ABCDatbw"] + [("h", "e"), ("Ġt", "he"), ("e", "r"), ("]", "]"), ("[", "[")]
    words = [*sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, pairs)]
    core = Tokenizer(models.BPE({word: index for index, word in enumerate(words)}, pairs))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    core.add_special_tokens(["<pad>", "<|im_start|>", end, *special, *named.values()])
    return t.TokenizersBackend(tokenizer_object=core, pad_token="<pad>", eos_token=end, extra_special_tokens=named)


def _smolvlm(t, prefix="Idefics3"):
    tiles = [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)]
    tokenizer = _tokenizer("<end_of_utterance>", ["<image>", "<fake_token_around_image>", "<global-img>", *tiles])
    images = getattr(t, f"{prefix}ImageProcessor")(max_image_size={"longest_edge": 64})
    more = {"video_processor": t.SmolVLMVideoProcessor()} if prefix == "SmolVLM" else {}
    processor = getattr(t, f"{prefix}Processor")(images, tokenizer, image_seq_len=4, chat_template=SMOL_CHAT, **more)
    return processor, getattr(t, f"{prefix}Config")(
        text_config=TEXT | {"model_type": "llama", "vocab_size": len(tokenizer)},
        vision_config=VISION | {"image_size": 64, "patch_size": 16},
        image_token_id=processor.image_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )


def _qwen(t, prefix, patch, text, vision):
    marks = ["<|vision_start|>", "<|image_pad|>", "<|vision_end|>"]
    tokenizer = _tokenizer("<|im_end|>", [*marks, "<|video_pad|>"])
    start, image, end = tokenizer.convert_tokens_to_ids(marks)
    images, template = t.Qwen2VLImageProcessor(patch_size=patch), CHATML.replace("PICTURE", "".join(marks))
    videos = t.Qwen3VLVideoProcessor() if prefix == "Qwen3VL" else t.Qwen2VLVideoProcessor()
    shape = {"depth": 2, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 48}
    return getattr(t, f"{prefix}Processor")(images, tokenizer, videos, template), getattr(t, f"{prefix}Config")(
        text_config=TEXT | {"vocab_size": len(tokenizer), "rope_parameters": MROPE} | text,
        vision_config=shape | {"patch_size": patch, "initializer_range": 0.2} | vision,
        image_token_id=image,
        vision_start_token_id=start,
        vision_end_token_id=end,
    )


def _internvl(t):
    named = {"start_image_token": "<img>", "end_image_token": "</img>", "context_image_token": "<IMG_CONTEXT>"}
    tokenizer = _tokenizer("<|im_end|>", ["<box>", "</box>"], video_token="<video>", **named)
    images = t.GotOcr2ImageProcessor(size={"height": 56, "width": 56})
    template = CHATML.replace("PICTURE", "<IMG_CONTEXT>\n")
    processor = t.InternVLProcessor(images, tokenizer, t.InternVLVideoProcessor(), 4, template)
    return processor, t.InternVLConfig(
        text_config=TEXT | {"model_type": "qwen2", "vocab_size": len(tokenizer)},
        vision_config=VISION | {"image_size": [56, 56]},
        image_token_id=processor.image_token_id,
        image_seq_length=4,
        tie_word_embeddings=False,
    )


def _minicpm(t, prefix="MiniCPMV4_6"):
    ends = {"start": "", "end": "/"}
    named = {f"{name}_{end}_token": f"<{ends[end]}{name}>" for name in ("image", "slice", "image_id") for end in ends}
    tokenizer = _tokenizer("<|im_end|>", [], image_token="<|image_pad|>", video_token="<|video_pad|>", **named)
    images = t.MiniCPMV4_6ImageProcessor(scale_resolution=64, patch_size=4)
    template = CHATML.replace("PICTURE", "<|image_pad|>\n")
    processor = getattr(t, f"{prefix}Processor")(images, t.MiniCPMV4_6VideoProcessor(), tokenizer, template)
    recurrent = {f"linear_{kind}_head_dim": 32 for kind in ("key", "value")}
    recurrent |= {f"linear_num_{kind}_heads": 2 for kind in ("key", "value")}
    text = {"model_type": "qwen3_5_text", "layer_types": ["linear_attention", "full_attention"], "head_dim": 32}
    marks = {f"{name}_{end}_id": f"<{ends[end]}{name}>" for name in ("image", "slice") for end in ends}
    ids = {name: tokenizer.encode(mark)[0] for name, mark in (marks | {"newline_id": "\n"}).items()}
    return processor, getattr(t, f"{prefix}Config")(
        text_config=TEXT | text | recurrent | {"vocab_size": len(tokenizer), "rope_parameters": MROPE},
        vision_config=VISION | {"image_size": 64, "patch_size": 4},
        insert_layer_id=0,
        image_token_id=processor.image_token_id,
        **(ids if prefix == "MiniCPMV4_7" else {}),
    )


BUILDERS = {
    "smolvlm": _smolvlm,
    "smolvlm2": lambda t: _smolvlm(t, "SmolVLM"),
    "qwen2_5_vl": lambda t: _qwen(t, "Qwen2_5_VL", 14, {}, {"fullatt_block_indexes": [1]}),
    "qwen3_vl": lambda t: _qwen(t, "Qwen3VL", 16, {"head_dim": 8}, {"deepstack_visual_indexes": [0]}),
    "internvl": _internvl,
    "minicpm": _minicpm,
    "minicpm4_7": lambda t: _minicpm(t, "MiniCPMV4_7"),
}


def write_model(folder, family="smolvlm"):
    """Saves a model that `model.name` can name, and returns its path. Give it `model.pixels=PIXELS`."""
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    processor, config = BUILDERS[family](transformers)
    torch.manual_seed(0)
    transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


def make_sample(intersection, number, questions, size=(160, 90)):
    """Random frames, and questions of every format in turn."""
    chance = random.Random(f"{intersection} {number}")
    frames = []
    for _ in range(q.OBSERVED_FRAMES):
        pixels = np.random.default_rng(chance.getrandbits(32)).integers(0, 256, (3, 4, 3), dtype=np.uint8)
        Image.fromarray(pixels).resize(size).save(buffer := io.BytesIO(), "JPEG")
        frames.append(buffer.getvalue())

    def box():
        x, y = chance.randrange(900), chance.randrange(900)
        return x, y, x + chance.randint(10, 99), y + chance.randint(10, 99)

    key, asked = sample_key(intersection, "day", "north", number), []
    for index in range(questions):
        kind, text, rest = [
            (q.ChoiceQuestion, "Will {0} stop?", {"options": {"A": "yes", "B": "no"}, "answer": chance.choice("AB")}),
            (q.FutureBoxesQuestion, "Where will {0} be?", {"answer": [box(), box(), box()]}),
            (q.ChoiceQuestion, "Will {0} turn?", {"options": {"A": "left", "B": "no"}, "answer": chance.choice("AB")}),
            (q.BoxesQuestion, "Which are near {0}?", {"answer": [box() for _ in range(chance.randrange(3))]}),
            (q.InteractionsQuestion, "Who yields to {0}?", {"answer": [[box(), box()]]}),
            (q.LinesQuestion, "Where must {0} stop?", {"answer": [box()]}),
            (q.TextQuestion, "Describe {0}.", {"answer": "It waits at the line."}),
        ][index % 7]
        asked.append(kind(id=f"{key}-{index}", type="test", scope="dynamic", text=text, refs=[box()], **rest))
    clip = q.Clip(intersection=intersection, recording="day", camera="north", start=number, questions=asked)
    return Sample(key, frames, clip)


def write_dataset(folder, train, test):
    """`train` and `test` give, for each intersection, the number of questions in each of its samples."""
    shards = [
        write_shard(str(folder), split, [make_sample(name, number, size) for number, size in enumerate(sizes)])
        for split, intersections in (("train", train), ("test", test))
        for name, sizes in intersections.items()
    ]
    Index(shards=shards).write(str(folder))
    return str(folder)
