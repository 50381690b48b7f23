"""What each stage did, and a command's closing summary."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote

MAX_SUMMARY_LINES = 10  # of failures, and of notes: `rise status` lists every failure


@dataclass
class StageResult:
    stage: str
    done: int = 0
    """Tasks that this command ran."""
    kept: int = 0
    """Tasks that were already up to date."""
    failures: dict[str, str] = field(default_factory=dict)
    """The cause, by task name. The next run retries these."""
    notes: list[str] = field(default_factory=list)
    result: str = ""
    """A short description of the stage's outputs."""


@dataclass
class Summary:
    """What one command did. As text, it is the command's output."""

    folder: str
    tallies: list[StageResult] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    tables: str = ""
    """The benchmark's scores, or a pilot's projection."""
    report: str | None = None
    """The path of the HTML report."""
    log: str | None = None
    """The path of the command's log file. A command with nothing to do writes none."""

    @property
    def failures(self) -> dict[str, str]:
        """The cause, by task name."""
        return {name: cause for result in self.tallies for name, cause in result.failures.items()}

    def add_result(self, stage_label: str) -> StageResult:
        """Return the row of `stage_label`, adding it if it is new."""
        if all(result.stage != stage_label for result in self.tallies):
            self.tallies.append(StageResult(stage_label))
        return self[stage_label]

    def __getitem__(self, stage_label: str) -> StageResult:
        return {result.stage: result for result in self.tallies}[stage_label]

    def __str__(self) -> str:
        table = [f"{'stage':9}{'made':>6}{'kept':>6}{'failed':>8}"]
        for row in self.tallies:
            table.append(f"{row.stage:9}{row.done:6}{row.kept:6}{len(row.failures):8}  {row.result}".rstrip())
        notes = truncate_lines([f"Note: {note}" for row in self.tallies for note in row.notes], MAX_SUMMARY_LINES)
        notes += [f"Note: {note}" for note in self.notes]
        failures = [f"Failed: {unquote(name)}: {cause}" for name, cause in self.failures.items()]
        if failures:
            failures = [
                *truncate_lines(failures, MAX_SUMMARY_LINES),
                f"The same command tries these again. Log: {self.log}",
            ]
        location = f"Report: {self.report}" if self.report else f"Results: {self.folder}"
        return join_sections([self.tables], table, notes, failures, [location])


def truncate_lines(lines: Sequence[str], max_count: int) -> list[str]:
    if len(lines) <= max_count:
        return list(lines)
    return [*lines[:max_count], f"... and {len(lines) - max_count:,} more"]


def join_sections(*sections: Sequence[str]) -> str:
    return "\n\n".join("\n".join(lines) for lines in sections if any(lines))
