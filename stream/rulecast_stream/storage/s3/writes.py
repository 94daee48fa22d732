"""Creating and deleting objects.

Each file is one conditional PUT: it appears whole or not at all, never replaces an object, and
leaves no multipart upload behind.
"""

import base64
import hashlib
import uuid
from functools import cache
from io import BytesIO

from rulecast_stream.core.errors import StorageError, StorageOutage
from rulecast_stream.storage.s3.clients import write_client
from rulecast_stream.storage.s3.errors import translate_botocore_errors
from rulecast_stream.storage.s3.path import S3Path

_PROBE_NAME = ".create-only"
_WRITE_ID_KEY = "rulecast-write"
_CONFLICT_ATTEMPTS = 10


def create_object(file: S3Path, content: BytesIO) -> bool:
    """False if another write created it first. After a `StorageError` it may exist or not."""
    write_id = uuid.uuid4().hex
    with translate_botocore_errors(str(file), file.server):
        if _put_if_absent(file, content, write_id):
            return True
        # If a response was lost, the client's retry conflicts with the object that it just wrote.
        existing = write_client(file.server).head_object(Bucket=file.bucket, Key=file.key)
    return write_id in existing["Metadata"].values()


def delete_object(file: S3Path) -> None:
    with translate_botocore_errors(f"cannot delete {file}", file.server):
        write_client(file.server).delete_object(Bucket=file.bucket, Key=file.key)


@cache
def require_create_only(folder: S3Path) -> None:
    """Raises `StorageError` if the server ignores If-None-Match."""
    with translate_botocore_errors(str(folder), folder.server):
        is_ignored = all(_put_if_absent(folder / _PROBE_NAME, BytesIO(), "probe") for _ in range(2))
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
            write_client(file.server).put_object(
                Bucket=file.bucket,
                Key=file.key,
                Body=content,
                ContentMD5=digest,
                IfNoneMatch="*",
                Metadata={_WRITE_ID_KEY: write_id},
            )
            return True
        except ClientError as error:
            code = error.response["Error"].get("Code")
            if code == "PreconditionFailed":
                return False
            if code != "ConditionalRequestConflict":  # Another write is still under way.
                raise
    raise StorageOutage(f"{file}: other writers keep it busy")
