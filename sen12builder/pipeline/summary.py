"""What a build tells its user at the end."""

from dataclasses import dataclass, field

from sen12builder.store.gaps import gap_rows
from sen12builder.support.wording import counted, labelled_rows, tally


@dataclass
class Summary:
    """What a build did.

    Attributes:
        out: The dataset.
        built: The sites that are new, or were restored.
        updated: The sites that gained frames or properties.
        empty: The sites for which no pair of frames was found.
        skipped: The sites that had all there is.
        frames_lost: The frames whose files were gone or corrupt. The next run tries them again.
        failed: The sites that failed, each with why.
        stopped: Why the build ended early, if it did.
        found_nothing: Whether every site that was asked for is empty.
        gaps: What the dataset lacks now, as `sen12builder info` lists it.
    """

    out: str
    built: int = 0
    updated: int = 0
    empty: int = 0
    skipped: int = 0
    frames_lost: int = 0
    failed: dict[str, str] = field(default_factory=dict)
    stopped: str | None = None
    found_nothing: bool = False
    gaps: dict[str, dict[str, str]] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        """Whether it ran through, found something, and no site failed."""
        return not (self.failed or self.stopped or self.found_nothing)

    def __str__(self) -> str:
        counts = f"{counted(self.built, 'site')} built"
        others = {"updated": self.updated, "empty": self.empty, "done before": self.skipped, "failed": len(self.failed)}
        if any(others.values()):
            counts += f", {tally(others)}"
        lines = [f"{self.out}: {counts}."]
        if gaps := labelled_rows(gap_rows(self.gaps)):
            lines.append(gaps)
        if self.frames_lost:
            lost = counted(self.frames_lost, "frame")
            lines.append(f"{lost} dropped, because a file is gone or corrupt. Each run tries again.")
        if self.stopped:
            lines.append(f"Stopped early: {self.stopped}")
        if self.found_nothing:
            reason = next(iter(self.gaps.get("empty", {}).values()), "no scenes")
            lines.append(
                f"Nothing was found to store ({reason}). Check the regions and the dates, or run this again later."
            )
        elif not self.ok:
            lines.append("Run the same command again to build what is missing, after any step that a failure names.")
        return "\n".join(lines)
