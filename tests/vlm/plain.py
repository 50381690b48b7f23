"""The usual way, with transformers alone: each question is its own sample, with its own copy of the frames."""

import io

import torch
from PIL import Image


def encode(processor, options, codec, pairs, *, answers):
    """A padded batch of (frames, question) pairs: with labels for training, or else ready for `generate`."""
    images, asked, whole = [], [], []
    for frames, question in pairs:
        images.append([Image.open(io.BytesIO(frame)).convert("RGB") for frame in frames])
        text = {"type": "text", "text": codec.legend() + codec.prompt(question)}
        user = {"role": "user", "content": [*({"type": "image"} for _ in frames), text]}
        reply = {"role": "assistant", "content": [{"type": "text", "text": codec.answer(question)}]}
        asked.append(processor.apply_chat_template([user], add_generation_prompt=True, tokenize=False))
        whole.append(processor.apply_chat_template([user, reply], tokenize=False).removesuffix("\n"))
    padding = {"padding": True, "padding_side": "right" if answers else "left"}
    batch = processor(
        images=images,
        text=whole if answers else asked,
        images_kwargs=options,
        text_kwargs=padding | {"add_special_tokens": False, "return_tensors": "pt"},
    ).convert_to_tensors("pt")
    if answers:
        batch["labels"] = torch.full_like(batch["input_ids"], -100)
        for row, end in enumerate(batch["attention_mask"].sum(1)):
            start = end - len(processor.tokenizer.tokenize(whole[row])) + len(processor.tokenizer.tokenize(asked[row]))
            batch["labels"][row, start:end] = batch["input_ids"][row, start:end]
    return batch


def generate(network, batch, stops, limit, **options):
    """Each greedy reply's tokens, without the one that ends it."""
    batch = batch.to(network.device, dtype=network.dtype)
    stops = sorted(stops)
    output = network.generate(
        **batch, do_sample=False, max_new_tokens=limit, eos_token_id=stops, pad_token_id=stops[0], **options
    )
    rows = output[:, batch["input_ids"].shape[1] :].tolist()
    return [row[: next((place for place, token in enumerate(row) if token in stops), None)] for row in rows]
