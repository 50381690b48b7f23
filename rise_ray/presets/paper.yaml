# SAM3 and Qwen2.5-VL-7B on GPUs, with the recipe of the paper. These are the defaults of every setting.
