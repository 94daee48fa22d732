"""The lines that were not events, and the files of a folder that could not be read."""

from collections.abc import Callable

from rulecast_stream.core.text import pluralize

_MAX_LINES_REPORTED = 20
_FILES_IN_SUMMARY = 3
_MAX_REMARKS = 5


class SkipLog:
    """False while nothing was skipped. As text, it is a message for the user.

    `on_skip` is called at once with the message for each file, remark and early bad line.
    """

    def __init__(self, on_skip: Callable[[str], None] | None = None) -> None:
        self.line_count = 0  # Of lines.
        self.first_lines: list[str] = []  # Messages for the first bad lines.
        self._files: dict[str, str] = {}
        self.remarks: list[str] = []  # On a reader's guesses, such as that a row holds totals.
        self._on_skip = on_skip

    @property
    def files(self) -> list[str]:
        """A message for each skipped file, with the cause."""
        return list(self._files.values())

    def add(self, file: str, line: int, cause: str, unit: str = "line") -> None:
        """Lines are counted from 1."""
        self._add_lines([f"{file}, {unit} {line}: {cause}"], 1)

    def add_file(self, name: str, problem: str) -> None:
        if name not in self._files:
            self._files[name] = problem
            self._notify(problem)

    def add_remark(self, message: str) -> None:
        """Records a reader's guess, which is not an error."""
        if message in self.remarks:
            return
        if len(self.remarks) == _MAX_REMARKS:
            message = "there are more remarks like these on other files"
        if len(self.remarks) <= _MAX_REMARKS:
            self.remarks.append(message)
            self._notify(message)

    def merge(self, later: "SkipLog") -> None:
        self._add_lines(later.first_lines, later.line_count)
        for name, problem in later._files.items():
            self.add_file(name, problem)
        for message in later.remarks:
            self.add_remark(message)

    def for_next_pass(self) -> "SkipLog":
        """Forgets lines, which are read again. Keeps the rest, which a smaller scan may miss."""
        log = SkipLog(self._on_skip)
        log._files, log.remarks = dict(self._files), list(self.remarks)
        return log

    def _add_lines(self, first: list[str], count: int) -> None:
        for message in first[: _MAX_LINES_REPORTED - len(self.first_lines)]:
            self.first_lines.append(message)
            self._notify(message)
        if self.line_count <= _MAX_LINES_REPORTED < self.line_count + count:
            self._notify("further bad lines are only counted")
        self.line_count += count

    def _notify(self, message: str) -> None:
        if self._on_skip:
            self._on_skip(message)

    @property
    def totals(self) -> str:
        lines = "1 line that is not an event" if self.line_count == 1 else ""
        lines = f"{self.line_count:,} lines that are not events" if self.line_count > 1 else lines
        count = len(self.files)
        files = f"{pluralize(count, 'file')} that could not be read" if count else ""
        return "skipped " + " and ".join(filter(None, (lines, files)))

    def __bool__(self) -> bool:
        return bool(self.line_count or self.files)

    def __str__(self) -> str:
        examples = [*self.first_lines[:1], *self.files[:_FILES_IN_SUMMARY]]
        more = ["…"] if len(examples) < self.line_count + len(self.files) else []
        return f"{self.totals}: {'; '.join(examples + more)}" if self else ""
