"""How far people have checked a dataset, and what they found. Its index holds this, and its card says it."""

from pydantic import Field

from rise_ray.inputs import Strict


class AuditFigures(Strict):
    seed: int
    answered: int
    """Questions. Each counts with the first answer that it got."""
    right: int
    interval: tuple[float, float]
    """Wilson's, at 95%, of the share that is right."""
    unanswered: int
    """Questions on which no auditor could tell."""
    pairs: int
    """Of answers by two people to one question."""
    agreeing: int
    kappa: float | None
    """Over the pairs on choice questions, against a uniform guess."""

    def sentences(self) -> list[str]:
        low, high = self.interval
        accuracy = (
            f"Label accuracy: {self.right / max(self.answered, 1):.1%} (95% interval {low:.1%} to {high:.1%}). People "
            f"answered {self.answered:,} random questions (seed {self.seed}) with the labels hidden."
        )
        said = [accuracy] if self.answered else []
        said += [f"The audit leaves out {self.unanswered:,} on which nobody could tell."] * bool(self.unanswered)
        if not self.pairs:
            return [*said, "Agreement between reviewers is unknown, as no two have audited the same question."]
        kappa = "" if self.kappa is None else f", with a free-marginal kappa of {self.kappa:.2f} on choice questions"
        return [*said, f"Agreement between reviewers: {self.agreeing / self.pairs:.1%} of {self.pairs:,} pairs{kappa}."]


class Quality(Strict):
    checked: dict[str, int] = Field(default_factory=dict)
    """By split: the shards' questions that a person has checked."""
    checked_twice: dict[str, int] = Field(default_factory=dict)
    outcomes: dict[str, int] = Field(default_factory=dict)
    """Questions that were accepted, revised, deleted and added."""
    disagreements: int = 0
    """Questions on which the two Oracles disagree, and which nobody has checked."""
    doubtful: int = 0
    """Questions that are withheld until they are adjudicated."""
    audit: AuditFigures | None = None

    def sentences(self) -> list[str]:
        said = [
            f"People have checked {count:,} {split} questions, {self.checked_twice.get(split, 0):,} of them twice."
            for split, count in self.checked.items()
        ] or ["No person has checked these questions."]
        if self.outcomes:
            said.append(f"Reviewers {', '.join(f'{name} {count:,}' for name, count in self.outcomes.items())}.")
        said += [f"Doubtful questions, withheld until they are adjudicated: {self.doubtful:,}."] * bool(self.doubtful)
        if self.disagreements:
            said.append(f"The two Oracles disagree on {self.disagreements:,} that nobody has checked.")
        return said + (self.audit.sentences() if self.audit else ["No audit has measured the labels' accuracy."])
