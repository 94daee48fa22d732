"""Saying in one line why a request to S3 failed."""

import re

from stream.errors import StorageError
from stream.s3.server import Server

# As pyarrow and botocore name them, without case and underscores. Others keep the server's words.
_CAUSES = {
    "nosuchbucket": "no such bucket at {server}",
    "invalidbucketname": "that is no valid name for a bucket",
    "accessdenied|forbidden": (
        "access denied by {server}; check the credentials and the bucket's policy"
    ),
    "invalidaccesskeyid": "{server} does not know the access key; check the credentials",
    "signaturedoesnotmatch": "{server} refuses the secret key; check the credentials",
    "expiredtoken": "the credentials have expired",
    "nocredentialserror|partialcredentialserror": (
        "no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
    ),
    "sslerror|curlcode: (35|60|77)": (
        "no TLS connection to {server}; check http:// against https://, and AWS_CA_BUNDLE"
    ),
    "timeouterror|curlcode: 28": "{server} gave no answer in {server.timeout_seconds:g} s",
    "networkconnection|connectionerror|connectionclosederror": "cannot reach {server}",
}
_OTHER_REGION = re.compile(r"(?:bucket is located in|expecting) '([\w-]+)'")


def is_from_s3(error: BaseException) -> bool:
    """pyarrow raises a plain `OSError` for a failed request and for a damaged file alike."""
    return isinstance(error, OSError) and "AWS Error" in str(error)


def explained(error: Exception, address: str, server: Server) -> StorageError:
    said = " ".join(str(error).split()).rpartition("AWS Error ")[2]
    if region := _OTHER_REGION.search(said):
        return StorageError(
            f"{address}: the bucket is in {region[1]}, not {server.region}; "
            f"set AWS_REGION or s3.region to {region[1]}"
        )
    plain = f"{type(error).__name__} {said}".replace("_", "").lower()
    causes = (cause for names, cause in _CAUSES.items() if re.search(names, plain))
    cause = next(causes, "{server} failed: {said:.300}")
    return StorageError(f"{address}: {cause.format(server=server, said=said)}")
