"""The lines that were not events, and the files of a folder that could not be read."""

from collections.abc import Callable

_LINES_NAMED = 20
_FILES_IN_SUMMARY = 3
_REMARKS_KEPT = 5


class Skipped:
    """False while nothing was skipped. As text, it is a message for the user.

    `on_skip` hears of each file, and of the first lines, as they are met.
    """

    def __init__(self, on_skip: Callable[[str], None] | None = None) -> None:
        self.count = 0  # Of lines.
        self.first: list[str] = []
        self.files: list[str] = []  # Each with its cause.
        self.remarks: list[str] = []  # On what a reader took for a title, units or totals.
        self._on_skip = on_skip or (lambda _: None)

    def add(self, file: str, line: int, cause: str, unit: str = "line") -> None:
        """Lines are counted from 1."""
        self.count += 1
        if self.count <= _LINES_NAMED:
            self.first.append(f"{file}, {unit} {line}: {cause}")
            self._on_skip(self.first[-1])
        elif self.count == _LINES_NAMED + 1:
            self._on_skip("further bad lines are only counted")

    def add_file(self, problem: str) -> None:
        self.files.append(problem)
        self._on_skip(problem)

    def remark(self, message: str) -> None:
        """Tell of something that is no fault."""
        if len(self.remarks) < _REMARKS_KEPT:
            self.remarks.append(message)
            self._on_skip(message)

    @property
    def totals(self) -> str:
        lines = "1 line that is not an event" if self.count == 1 else ""
        lines = f"{self.count:,} lines that are not events" if self.count > 1 else lines
        count = len(self.files)
        files = f"{count:,} file{'s' * (count > 1)} that could not be read" if count else ""
        return "skipped " + " and ".join(filter(None, (lines, files)))

    def __bool__(self) -> bool:
        return bool(self.count or self.files)

    def __str__(self) -> str:
        named = [*self.first[:1], *self.files[:_FILES_IN_SUMMARY]]
        more = ["…"] if len(named) < self.count + len(self.files) else []
        return f"{self.totals}: {'; '.join(named + more)}" if self else ""
