"""Finding the S3 endpoint and region."""

import os
import re
from dataclasses import dataclass
from typing import Self

from rulecast_stream.core.errors import InvalidSettings

TIMEOUT_SECONDS = 10.0

_ENDPOINT = re.compile(r"https?://(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(:\d{1,5})?/?")
_ENDPOINT_VARIABLES = ("RULECAST_S3__ENDPOINT", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
_REGION_VARIABLES = ("RULECAST_S3__REGION", "AWS_REGION", "AWS_DEFAULT_REGION")
_DEFAULT_REGION = "us-east-1"


@dataclass(frozen=True)
class S3Server:
    """Holds no keys: each process that uses it finds its own, by the standard credential chain."""

    endpoint: str | None  # None: Amazon's.
    region: str
    timeout_seconds: float = TIMEOUT_SECONDS

    @classmethod
    def find(
        cls,
        endpoint: str | None = None,
        region: str | None = None,
        timeout_seconds: float = TIMEOUT_SECONDS,
    ) -> Self:
        """What is not given comes from the environment, then from the AWS profile.

        Raises `InvalidSettings` for a malformed value or an unusable profile.
        """
        endpoint = endpoint or _first_set(_ENDPOINT_VARIABLES)
        region = region or _first_set(_REGION_VARIABLES)
        if not (endpoint and region):
            profile_endpoint, profile_region = _from_profile()
            endpoint, region = endpoint or profile_endpoint, region or profile_region
        try:
            endpoint = endpoint and checked_endpoint(endpoint)
            region = checked_region(region or _DEFAULT_REGION)
        except ValueError as error:
            raise InvalidSettings(f"S3 {error}") from None
        return cls(endpoint, region, timeout_seconds)

    def __str__(self) -> str:
        return self.endpoint or f"Amazon S3 in {self.region}"


def checked_endpoint(endpoint: str) -> str:
    if not _ENDPOINT.fullmatch(endpoint):  # The message omits it: it may hold a password.
        raise ValueError("needs an endpoint such as https://host:9000, with no user or path")
    return endpoint.rstrip("/")


def checked_region(region: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?", region):
        raise ValueError(f"needs a region such as eu-west-1, got {region[:64]!r}")
    return region


def _first_set(variables: tuple[str, ...]) -> str | None:
    return next(filter(None, map(os.environ.get, variables)), None)


def _from_profile() -> tuple[str | None, str | None]:
    from botocore.configprovider import ConfiguredEndpointProvider
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    session = Session()
    try:
        profile = session.get_scoped_config()
        endpoint = ConfiguredEndpointProvider(session.full_config, profile, "s3").provide()
    except BotoCoreError as error:
        raise InvalidSettings(f"cannot use the AWS profile: {error}") from None
    return endpoint, profile.get("region")
