"""What the models are sent, and so how many tokens they will need."""

from dataclasses import dataclass

from rise_ray.formats.questions import CLIP_FRAMES, CLIP_RATE

ORACLE_SIDE = 1024  # pixels: the longer side of the pictures that the model Oracle is sent
CHOICE_TOKENS = 24  # room for an option's text
LIST_TOKENS = 120  # room for six boxes, or a sentence
MINER_SIDE = 512
MINER_TOKENS = 120
_PIXELS_PER_TOKEN = 28 * 28  # Qwen2.5-VL's. Other families differ, so the count is rough.
_BUSY_SAMPLE = (150, 7000)  # drafts, and the tokens allowed for their answers
_TOKENS_PER_QUESTION = 100  # with its share of the references


@dataclass(frozen=True)
class Cost:
    calls: int = 0
    read: int = 0
    """Tokens, like `written`."""
    written: int = 0

    def __add__(self, other: Cost) -> Cost:
        return Cost(self.calls + other.calls, self.read + other.read, self.written + other.written)

    def __str__(self) -> str:
        return f"at most {self.calls:,} calls, of about {self.read:,} tokens in and {self.written:,} out"


def _picture(size: tuple[int, int], side: int) -> int:
    return round(size[0] * size[1] * min(1, side / max(size)) ** 2 / _PIXELS_PER_TOKEN)


def of_oracle(size: tuple[int, int], calls: int) -> Cost:
    read = CLIP_FRAMES * _picture(size, ORACLE_SIDE) + _BUSY_SAMPLE[0] * _TOKENS_PER_QUESTION
    return Cost(calls, calls * read, calls * _BUSY_SAMPLE[1])


def of_miner(size: tuple[int, int], calls: int) -> Cost:
    read = CLIP_FRAMES // CLIP_RATE * _picture(size, MINER_SIDE) + _TOKENS_PER_QUESTION
    return Cost(calls, calls * read, calls * MINER_TOKENS)
