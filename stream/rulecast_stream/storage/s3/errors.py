"""Saying in one line why a request to S3 failed."""

import re

from rulecast_stream.core.errors import StorageError, StorageOutage
from rulecast_stream.storage.s3.server import S3Server

# By the names that pyarrow and botocore give them, without case and underscores.
_REFUSALS = {
    "nosuchbucket": "no such bucket at {server}",
    "invalidbucketname": "that is no valid name for a bucket",
    "invalidaccesskeyid": "{server} does not know the access key; check the credentials",
    "signaturedoesnotmatch": "{server} refuses the secret key; check the credentials",
    "expiredtoken|invalidtoken": "the session token is invalid or has expired",
    "accessdenied|forbidden": "access denied by {server}; check the credentials and their policy",
    "nocredentialserror|partialcredentialserror": (
        "no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
    ),
    "notimplemented": "{server} lacks a feature, such as conditional writes; upgrade the server",
    "certificate|wrong ?version ?number|curlcode: (60|77)": (
        "no TLS connection to {server}; check http:// against https://, and AWS_CA_BUNDLE"
    ),
}
_OUTAGES = {
    "timeouterror|curlcode: 28": "{server} gave no answer in {server.timeout_seconds:g} s",
    "networkconnection|connectionerror|connectionclosederror": "cannot reach {server}",
    "": "{server} failed: {said:.300}",
}
_OTHER_REGION = re.compile(r"(?:bucket is located in|expecting) '([\w-]+)'")


def is_from_s3(error: BaseException) -> bool:
    """pyarrow raises a plain `OSError` for a failed request and for a damaged file alike."""
    return isinstance(error, OSError) and "AWS Error" in str(error)


def explained(error: Exception, address: str, server: S3Server) -> StorageError:
    said = " ".join(str(error).split()).rpartition("AWS Error ")[2]
    if region := _OTHER_REGION.search(said):
        return StorageError(
            f"{address}: the bucket is in {region[1]}, not {server.region}; "
            f"set AWS_REGION or s3.region to {region[1]}"
        )
    # Without the request's address, whose words are the user's.
    plain = re.sub(r"https?://\S+|_", "", f"{type(error).__name__} {said}").lower()
    names = next(names for names in _REFUSALS | _OUTAGES if re.search(names, plain))
    cause = (_REFUSALS | _OUTAGES)[names].format(server=server, said=said)
    return (StorageError if names in _REFUSALS else StorageOutage)(f"{address}: {cause}")
