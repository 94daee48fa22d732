"""Creating and deleting objects.

pyarrow's output stream cannot refuse to replace an object, and it commits what it has if it is
closed after an error. So a file is sent by botocore, in one conditional PUT: it appears whole or
not at all, and no multipart upload is ever left behind.
"""

import base64
import hashlib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from io import BytesIO

from rulecast_stream.core.errors import StorageError, StorageOutage
from rulecast_stream.storage.s3.errors import explained
from rulecast_stream.storage.s3.path import S3Path
from rulecast_stream.storage.s3.server import client

_PROBE = ".create-only"
_WRITE_ID = "rulecast-write"
_CONFLICT_ATTEMPTS = 10


def create_object(file: S3Path, content: BytesIO) -> bool:
    """False if another write created it first. After a `StorageError` it may exist or not."""
    write_id = uuid.uuid4().hex
    with _translate_errors(file):
        if _put_if_absent(file, content, write_id):
            return True
        # If an answer was lost, the client has sent the request again and met its own object.
        found = client(file.server).head_object(Bucket=file.bucket, Key=file.key)
    return write_id in found["Metadata"].values()


def delete_object(file: S3Path) -> None:
    with _translate_errors(file, "cannot delete "):
        client(file.server).delete_object(Bucket=file.bucket, Key=file.key)


@cache
def require_create_only(folder: S3Path) -> None:
    """Some servers ignore the condition, and racing writers would then overwrite each other."""
    with _translate_errors(folder):
        is_ignored = all(_put_if_absent(folder / _PROBE, BytesIO(), "probe") for _ in range(2))
    if is_ignored:
        raise StorageError(
            f"{folder}: {folder.server} ignores conditional writes (If-None-Match), "
            "which keep writers from overwriting each other; upgrade the server"
        )


def _put_if_absent(file: S3Path, content: BytesIO, write_id: str) -> bool:
    from botocore.exceptions import ClientError

    with content.getbuffer() as view:
        digest = base64.b64encode(hashlib.md5(view, usedforsecurity=False).digest()).decode()
    for _ in range(_CONFLICT_ATTEMPTS):
        content.seek(0)
        try:
            client(file.server).put_object(
                Bucket=file.bucket,
                Key=file.key,
                Body=content,
                ContentMD5=digest,
                IfNoneMatch="*",
                Metadata={_WRITE_ID: write_id},
            )
            return True
        except ClientError as error:
            code = error.response["Error"].get("Code")
            if code == "PreconditionFailed":
                return False
            if code != "ConditionalRequestConflict":  # Another write is still under way.
                raise
    raise StorageOutage(f"{file}: other writers keep it busy")


@contextmanager
def _translate_errors(file: S3Path, lead: str = "") -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise explained(error, f"{lead}{file}", file.server) from None
