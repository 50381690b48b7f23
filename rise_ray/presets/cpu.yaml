# DETR with SAM 2.1, and SmolVLM-256M: open weights that run without a GPU, and use one where there is one.
segmentation: {segmenter: open}
model: {name: HuggingFaceTB/SmolVLM-256M-Instruct, pixels: 262144}
train: {epochs: 1, learning_rate: 1e-3, batch_questions: 16, clips_per_step: 2, max_steps: 40}
predict: {max_tokens: 192}
cluster: {require_gpus: false}
