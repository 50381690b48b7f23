"""Vision-language models: families, packing, LoRA training and generation."""
