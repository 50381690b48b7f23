"""Settings of the models, of their tuning and of prediction. The defaults are the `paper` preset."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from rise_ray.chat import Endpoint
from rise_ray.formats.codecs import Convention
from rise_ray.inputs import Strict


class ModelSettings(Strict):
    name: str | None = "Qwen/Qwen2.5-VL-7B-Instruct"
    """A Hugging Face name, or a folder that every worker can read. Null, to score only `predict.hosted`."""
    others: list[str] = Field(default_factory=list)
    """More names or folders, tuned and scored in the same way."""
    one_frame: bool = False
    """Also tune and score each model on frame 0 alone: the paper's ablation."""
    pixels: PositiveInt = 768 * 768
    """The most pixels of one frame that the vision encoder reads. A model that reads tiles gets one at least."""
    precision: Literal["auto", "bfloat16", "float32"] = "auto"
    """Of the frozen weights. `auto` is bfloat16 where the GPU or CPU has instructions for it. LoRA stays float32."""

    @property
    def names(self) -> list[str]:
        return [self.name, *self.others] if self.name else self.others


class TrainSettings(Strict):
    rank: PositiveInt = 8
    """Of LoRA, on every linear layer of the language model."""
    alpha: PositiveInt = 16
    """LoRA's updates are scaled by alpha / rank."""
    learning_rate: PositiveFloat = 5e-5
    """AdamW's peak, after a linear warm-up and before a cosine decay."""
    batch_questions: PositiveInt = 32
    """Questions in one optimiser step, over all workers."""
    clips_per_step: PositiveInt = 4
    """How many clips share a step's questions. Fewer is faster, and more mixes better."""
    epochs: PositiveInt = 3
    """Passes over the training questions."""
    max_steps: PositiveInt | None = None
    """Stop after this many steps. The adapter's `training.json` counts the questions left out."""
    spell_choices: bool = False
    """Teach a choice as its option's words and then its letter. A very small model learns the letter sooner."""
    seed: int = 0
    """Of LoRA's first weights and of the order of the questions."""
    validation: list[str] | None = None
    """Training intersections to measure a loss on, and not to train on. By default the smallest, of eight or more."""
    workers: PositiveInt | None = None
    """Data-parallel processes. By default one for each GPU up to `clips_per_step`, or one where there is no GPU."""
    cache_gib: NonNegativeFloat = 32.0
    """The most disk that one worker fills with vision features, in its temporary folder."""
    checkpoint_seconds: NonNegativeFloat = 120.0
    """Between checkpoints."""

    @model_validator(mode="after")
    def _clips_divide_the_batch(self) -> Self:
        if self.batch_questions % self.clips_per_step:
            raise ValueError(
                f"clips_per_step ({self.clips_per_step}) must divide batch_questions ({self.batch_questions}): "
                "change one of them"
            )
        return self


class Hosted(Endpoint):
    """A model behind an OpenAI-compatible endpoint, such as vLLM's."""

    codec: Convention = "plain"
    """How the model's family writes boxes."""
    thinking: bool | None = None
    """Turns thinking on or off. By default the server decides. List a model twice to score both."""
    thinking_field: Literal["reasoning_effort", "chat_template_kwargs"] = "reasoning_effort"
    """How the server is told. vLLM and SGLang read `chat_template_kwargs`."""


class PredictSettings(Strict):
    batch_questions: PositiveInt = 64
    """The most questions decoded together behind one clip's frames."""
    max_tokens: PositiveInt = 1024
    """The longest reply, thinking aside. A box takes about 17 tokens, or 40 with a label."""
    hosted: list[Hosted] = Field(default_factory=list)
    """More models to score, as they are served."""

    @model_validator(mode="after")
    def _hosted_models_differ(self) -> Self:
        names = [(hosted.model, hosted.thinking) for hosted in self.hosted]
        if len(set(names)) < len(names):
            raise ValueError("hosted: two entries have the same model and thinking: remove one")
        return self
