"""The lines that were not events, and the files of a folder that could not be read."""

from collections.abc import Callable

from rulecast_stream.core.text import pluralize

_LINES_NAMED = 20
_FILES_IN_SUMMARY = 3
_REMARKS_KEPT = 5


class SkipLog:
    """False while nothing was skipped. As text, it is a message for the user.

    `on_skip` hears of each file, and of the first lines, as they are met.
    """

    def __init__(self, on_skip: Callable[[str], None] | None = None) -> None:
        self.count = 0  # Of lines.
        self.first: list[str] = []
        self._files: dict[str, str] = {}
        self.remarks: list[str] = []  # On what a reader took for a title, units or totals.
        self._listener = on_skip

    @property
    def files(self) -> list[str]:
        """Each with its cause."""
        return list(self._files.values())

    def add(self, file: str, line: int, cause: str, unit: str = "line") -> None:
        """Lines are counted from 1."""
        self._add_lines([f"{file}, {unit} {line}: {cause}"], 1)

    def add_file(self, name: str, problem: str) -> None:
        if name not in self._files:
            self._files[name] = problem
            self._on_skip(problem)

    def remark(self, message: str) -> None:
        """Tell of something that is no fault."""
        if len(self.remarks) == _REMARKS_KEPT:
            message = "there are more remarks like these on other files"
        if len(self.remarks) <= _REMARKS_KEPT:
            self.remarks.append(message)
            self._on_skip(message)

    def merge(self, later: "SkipLog") -> None:
        self._add_lines(later.first, later.count)
        for name, problem in later._files.items():
            self.add_file(name, problem)
        for message in later.remarks:
            self.remark(message)

    def for_next_pass(self) -> "SkipLog":
        """Lines are met again. Files are kept, since a shorter period may not reach them."""
        fresh = SkipLog(self._listener)
        fresh._files = dict(self._files)
        return fresh

    def _add_lines(self, first: list[str], count: int) -> None:
        for message in first[: _LINES_NAMED - len(self.first)]:
            self.first.append(message)
            self._on_skip(message)
        if self.count <= _LINES_NAMED < self.count + count:
            self._on_skip("further bad lines are only counted")
        self.count += count

    def _on_skip(self, message: str) -> None:
        if self._listener:
            self._listener(message)

    @property
    def totals(self) -> str:
        lines = "1 line that is not an event" if self.count == 1 else ""
        lines = f"{self.count:,} lines that are not events" if self.count > 1 else lines
        count = len(self.files)
        files = f"{pluralize(count, 'file')} that could not be read" if count else ""
        return "skipped " + " and ".join(filter(None, (lines, files)))

    def __bool__(self) -> bool:
        return bool(self.count or self.files)

    def __str__(self) -> str:
        named = [*self.first[:1], *self.files[:_FILES_IN_SUMMARY]]
        more = ["…"] if len(named) < self.count + len(self.files) else []
        return f"{self.totals}: {'; '.join(named + more)}" if self else ""
