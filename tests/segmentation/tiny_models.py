"""Tiny random-weight models in transformers' real classes. Each writer returns the model's directory."""

import torch
import transformers as t
from tokenizers.pre_tokenizers import ByteLevel


def write_tiny_sam3(directory):
    side, hidden = 56, 128
    small = {"hidden_size": hidden, "num_attention_heads": 1}
    layers = {**small, "num_layers": 1, "intermediate_size": 16}
    vision = {
        "backbone_config": {
            "model_type": "sam3_vit_model",
            **{"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1},
            **{"image_size": side, "pretrain_image_size": side, "window_size": 4, "global_attn_indexes": [0]},
        },
        "fpn_hidden_size": hidden,
        "backbone_feature_sizes": [[16, 16], [8, 8], [4, 4]],
    }
    text = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = t.Sam3VideoConfig(
        detector_config={
            "vision_config": vision,
            "text_config": {**text, "vocab_size": 514, "max_position_embeddings": 32, "projection_dim": 16}
            | {"bos_token_id": 512, "eos_token_id": 513},
            "geometry_encoder_config": {**layers, "roi_size": 1},
            "detr_encoder_config": layers,
            "detr_decoder_config": {**layers, "num_queries": 3},
            "mask_decoder_config": small,
        },
        tracker_config={
            "vision_config": vision,
            "image_size": side,
            "prompt_encoder_config": {"hidden_size": hidden, "image_size": side},
            "mask_decoder_config": {**small, "mlp_dim": 16, "iou_head_hidden_dim": 16, "num_hidden_layers": 1},
            "memory_attention_hidden_size": hidden,
            "memory_attention_num_layers": 1,
            "memory_attention_feed_forward_hidden_size": 16,
            "memory_encoder_hidden_size": hidden,
            "mask_downsampler_embed_dim": hidden,
            "memory_fuser_embed_dim": hidden,
            "memory_fuser_intermediate_dim": 16,
            "memory_fuser_num_layers": 1,
        },
        low_res_mask_size=16,
        score_threshold_detection=0.0,
        fill_hole_area=2,
    )
    torch.manual_seed(0)
    model = t.Sam3VideoModel(config)
    model.tracker_model.mask_decoder.pred_obj_score_head.proj_out.bias.data.fill_(5)
    for layer in model.modules():  # at the usual small scale, masks would hardly depend on pictures or memories
        if isinstance(layer, torch.nn.Linear | torch.nn.Conv2d | torch.nn.ConvTranspose2d):
            torch.nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
    processor = build_sam3_processor(side)
    return save_model(directory, model, processor)


def write_tiny_sam2(directory):
    backbone = {
        "model_type": "sam2_hiera_det_model",
        "hidden_size": 8,
        "embed_dim_per_stage": [8, 16, 32, 64],
        "blocks_per_stage": [1, 1, 2, 1],
        "global_attention_blocks": [3],
    }
    config = t.Sam2Config(
        vision_config={"backbone_config": backbone, "backbone_channel_list": [64, 32, 16, 8], "fpn_hidden_size": 32},
        prompt_encoder_config={"hidden_size": 32},
        mask_decoder_config={"hidden_size": 32, "mlp_dim": 32, "num_attention_heads": 1, "iou_head_hidden_dim": 16},
    )
    torch.manual_seed(0)
    return save_model(directory, t.Sam2Model(config), t.Sam2ImageProcessor())


def write_tiny_detector(directory, family):
    """`family` is `detr`, `rt_detr` or `yolos`."""
    labels = {"id2label": dict(enumerate(["Car", "motorbike", "kite"]))}
    resnet = {"embedding_size": 8, "hidden_sizes": [8, 8, 16, 16], "depths": [1, 1, 1, 1]}
    small = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}

    torch.manual_seed(0)
    if family == "detr":
        backbone = t.ResNetConfig(**resnet, out_features=["stage4"])
        model = t.DetrForObjectDetection(t.DetrConfig(backbone_config=backbone, num_queries=6, **small, **labels))
        processor = t.DetrImageProcessor(size={"shortest_edge": 96, "longest_edge": 192})
    elif family == "rt_detr":
        backbone = t.RTDetrResNetConfig(**resnet, out_indices=[2, 3, 4])
        sizes = {"encoder_in_channels": [8, 16, 16], "encoder_hidden_dim": 32, "decoder_in_channels": [32] * 3}
        config = t.RTDetrConfig(backbone_config=backbone, num_queries=6, **sizes, **small, **labels)
        model, processor = t.RTDetrForObjectDetection(config), t.RTDetrImageProcessor(size=(96, 96))
    else:
        sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
        model = t.YolosForObjectDetection(t.YolosConfig(num_detection_tokens=6, **sizes, **labels))
        processor = t.YolosImageProcessor(size={"shortest_edge": 96, "longest_edge": 192})
    for name, buffer in model.named_buffers():  # so that the batch norms do something
        if name.endswith(("running_mean", "running_var")):
            buffer += torch.rand_like(buffer) / 2
    return save_model(directory, model, processor)


def build_sam3_processor(image_size):
    """The tokenizer has one token per byte."""
    letters = sorted(ByteLevel.alphabet())
    words = [*letters, *(f"{letter}</w>" for letter in letters), "<|startoftext|>", "<|endoftext|>"]
    size = {"height": image_size, "width": image_size}
    return t.Sam3VideoProcessor(
        t.Sam3ImageProcessor(size=size),
        t.Sam2VideoVideoProcessor(size=size),
        t.CLIPTokenizer(vocab={word: index for index, word in enumerate(words)}, merges=[]),
    )


def save_model(directory, model, processor):
    model.save_pretrained(directory)
    processor.save_pretrained(directory)
    return str(directory)
