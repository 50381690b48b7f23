"""How a question type is declared. A plugin needs nothing else."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from rise_ray.formats.questions import Box

if TYPE_CHECKING:
    from rise_ray.qa.scenes import Scene

Format = Literal["choice", "boxes", "lines", "future_boxes", "interactions", "text"]
Credit = Mapping[str, Mapping[str, float]]
NEIGHBOUR_CREDIT = 0.25  # with more, always naming the middle one of three bands would beat chance by over 10 points


class Fact(NamedTuple):
    refs: Sequence[Box]
    """Taken from the observed frames alone. A "find all" question's search area comes last."""
    answer: Any
    """An option's text, or what the format stores. None abstains."""
    among: Hashable = None
    """What the search area holds in frame 0. Of the areas that hold the same, only the largest is asked about.
    A static type may leave it out, and its answer then stands for it."""


@dataclass(frozen=True, kw_only=True)
class QuestionType:
    name: str
    scope: Literal["static", "dynamic"]
    wordings: Sequence[str]
    """One is drawn for each question. `{0}` stands for the first ref."""
    facts: Callable[[Scene], Iterable[Fact]]
    """What there is to ask about, with the answers. Whatever it leaves out is not asked."""
    format: Format = "choice"
    options: Sequence[str] = ()
    credit: Credit = field(default_factory=dict)
    """For each true option, the options that earn partial credit."""
    shown: int | None = None
    """Shows only this many options, for a static type whose options do not all occur at every site. The
    options are dealt into sets of this size, and an answer that is left over is not asked about."""
    fixed: bool = False
    """Its answers never change in one camera, so few of that camera's clips ask it."""
    oracle: Literal["geometry", "model"] = "geometry"
    """With `model`, `facts` gives the refs alone, and the type is asked only where a model Oracle is set."""

    def __post_init__(self) -> None:
        if isinstance(self.wordings, str) or not self.wordings:
            raise ValueError(f"{self.name}: give a list of one wording or more")
        if (self.format == "choice") != (2 <= len(set(self.options)) == len(self.options) <= 26):
            raise ValueError(f"{self.name}: give 2 to 26 distinct options for the format choice, and none otherwise")
        if not {option for true, others in self.credit.items() for option in (true, *others)} <= set(self.options):
            raise ValueError(f"{self.name}: credit names something that is no option")
        if self.shown is not None and (self.scope == "dynamic" or not 2 <= self.shown <= len(self.options)):
            raise ValueError(f"{self.name}: shown needs a static type, and must be from 2 to its number of options")


def question_type(**fields: Any) -> Callable[[Callable[[Scene], Iterable[Fact]]], QuestionType]:
    """Makes a function into a `QuestionType` of the same name."""
    return lambda facts: QuestionType(name=facts.__name__, facts=facts, **fields)


def ordered(options: Sequence[str]) -> Credit:
    """The credit of options that lie on a scale: each one's neighbours earn a part."""
    return {
        option: {other: NEIGHBOUR_CREDIT for j, other in enumerate(options) if abs(i - j) == 1}
        for i, option in enumerate(options)
    }
