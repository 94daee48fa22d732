"""Saving a file so that no reader finds half of it."""

import os
import shutil
import uuid
from pathlib import Path


def replace_file(path: str | os.PathLike[str], content: bytes) -> None:
    """A failure raises `OSError`, and leaves an earlier file as it was."""
    file = Path(path).expanduser()
    if file.exists() and not file.is_file():  # A rename would replace a device or a pipe.
        file.write_bytes(content)
        return
    file = file.resolve()  # A link goes on leading to it.
    temporary = file.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("xb") as opened:
            opened.write(content)
            opened.flush()
            os.fsync(opened.fileno())
        if file.exists():
            shutil.copymode(file, temporary)
        temporary.replace(file)
    except OSError as error:  # The temporary name would mean nothing to the user.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        temporary.unlink(missing_ok=True)
