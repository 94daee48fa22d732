"""The source files that a kernel's machine code can depend on, and their checksum.

Numba compiles helpers and constants into a kernel, but notices edits only to the kernel's own file.
"""

import re
import zlib
from functools import cache
from importlib.util import find_spec
from pathlib import Path

# Parsing the files with `ast` would slow every start. A test compares this with import-linter.
_IMPORT = re.compile(r"\n *(?:from|import) (rulecast_[\w.]+)(?: import (\([^)]*|.*))?")


@cache
def sources_checksum(file: Path) -> int:
    """Changes when the file or any of its dependencies does, but not when they are moved."""
    return zlib.crc32(repr(sorted(_read(each)[0] for each in dependencies(file))).encode())


def dependencies(file: Path) -> set[Path]:
    """The file, and every module of ours that it imports, directly or not."""
    found, pending = set(), {file}
    while pending:
        found.add(current := pending.pop())
        pending |= _read(current)[1] - found
    return found


@cache
def _read(file: Path) -> tuple[int, set[Path]]:
    """A file's checksum, and the files that it imports."""
    source = file.read_bytes()
    imported = set()
    for module, names in _IMPORT.findall("\n" + source.decode()):
        imported.add(found := _module_file(module))
        if found and found.stem == "__init__":  # The names may be submodules.
            imported |= {_module_file(f"{module}.{name}") for name in re.findall(r"\w+", names)}
    return zlib.crc32(source), set(filter(None, imported))


@cache
def _module_file(module: str) -> Path | None:
    """Finds it without importing it."""
    parent, _, name = module.rpartition(".")
    if not parent:
        spec = find_spec(name)
        return Path(spec.origin) if spec and spec.origin else None
    if package := _module_file(parent):
        files = package.with_name(f"{name}.py"), package.parent / name / "__init__.py"
        return next(filter(Path.is_file, files), None)
    return None
