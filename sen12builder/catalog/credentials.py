"""Signs requests at read time: with an expiring token in the query, or with S3 keys."""

import asyncio
import json
import os
import time
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from urllib.parse import quote, urlsplit

from sen12builder.catalog.profile import Profile, S3Access
from sen12builder.errors import InputError
from sen12builder.net.fetch import Body, Fetcher, Limits, Request, UndecodableError
from sen12builder.support import runtime

AZURE_DOMAIN = "blob.core.windows.net"
RENEW_BEFORE_S = 60
# Even a token that arrives expired is used this long, so that the requests do not each ask for another.
MIN_TOKEN_USE_S = 0.25


@dataclass
class _Token:
    text: str = field(default="", repr=False)
    renew_at: float = 0
    renewal: "asyncio.Task[None] | None" = None


@runtime.per_process
def _tokens() -> dict[str, _Token]:
    """By the address that each comes from."""
    return {}


class CollectionSigner:
    """Credentials for the files of one collection. They go to the profile's own hosts and no other."""

    def __init__(self, profile: Profile, collection: str) -> None:
        self._profile = profile
        self._s3 = profile.s3_access(collection)
        self._collection = collection
        self._s3_keys: Any = None

    async def sign(self, href: str) -> Request:
        """The request that reads `href`."""
        if href.startswith("s3://"):
            return self._sign_s3(href)
        if not self._profile.token_url or urlsplit(href).hostname not in self._profile.signed_hosts:
            return Request(href)
        token_url = self._token_url(href)
        token = _tokens().setdefault(token_url, _Token())
        if time.time() >= token.renew_at:
            if token.renewal is None or token.renewal.done():
                token.renewal = asyncio.create_task(self._renew(token, token_url))
                token.renewal.add_done_callback(runtime.mark_failure_as_seen)
            await asyncio.shield(token.renewal)
        # Items that a user saved may carry a token of their own, long expired.
        unsigned, _, _ = href.partition("?")
        return Request(f"{unsigned}?{token.text}", token=token.text)

    def refused(self, request: Request) -> bool:
        """Forget the token that `request` carried, if it carried one."""
        if request.token is None:
            return False
        token = _tokens()[self._token_url(request.url)]
        if token.text == request.token:
            token.renew_at = 0
        return True

    def _token_url(self, href: str) -> str:
        """An Azure token opens one container, which need not be the one that its collection declares."""
        address = urlsplit(href)
        account, _, domain = (address.hostname or "").partition(".")
        container, _, _ = address.path.removeprefix("/").partition("/")
        scope = (account, container) if domain == AZURE_DOMAIN else (self._collection,)
        return "/".join([str(self._profile.token_url), *(quote(part, safe="") for part in scope)])

    async def _renew(self, token: _Token, token_url: str) -> None:
        profile = self._profile
        key = os.environ.get(profile.token_key_variable or "", "").strip()
        trusted = urlsplit(token_url).hostname in profile.signed_hosts
        headers = {"Ocp-Apim-Subscription-Key": key} if key and trusted else {}
        # A connection of its own: the requests that wait for this token hold all the others.
        fetcher = Fetcher(Limits(1, None, profile.timeout_s, profile.patience_s))
        token.text, expiry = await fetcher.document(token_url, _parse_token, headers=headers, secret=bool(headers))
        now = time.time()
        lifetime_s = expiry - now
        early_s = min(RENEW_BEFORE_S, lifetime_s / 2)
        token.renew_at = max(expiry - early_s, now + MIN_TOKEN_USE_S)

    def _sign_s3(self, href: str) -> Request:
        access = self._s3
        bucket, _, key = href.removeprefix("s3://").partition("/")
        endpoint = access.endpoint or f"https://s3.{access.region}.amazonaws.com"
        url = f"{endpoint.rstrip('/')}/{quote(bucket)}/{quote(key)}"
        if not (access.key_variable or access.requester_pays):
            return Request(url)
        from botocore.auth import S3SigV4Auth
        from botocore.awsrequest import AWSRequest

        self._s3_keys = self._s3_keys or s3_keys(access, self._profile.name)
        payer = {"x-amz-request-payer": "requester"} if access.requester_pays else {}
        request = AWSRequest("GET", url, payer)
        S3SigV4Auth(self._s3_keys.get_frozen_credentials(), "s3", access.region).add_auth(request)
        return Request(url, dict(request.headers))


async def _parse_token(body: Body) -> tuple[str, float]:
    try:
        answer = json.loads(body.data)
        return answer["token"], datetime.fromisoformat(answer["msft:expiry"]).timestamp()
    except (KeyError, TypeError, ValueError):
        raise UndecodableError("the answer holds no token") from None


def s3_keys(access: S3Access, catalog: str) -> Any:
    """The botocore credentials that `access` asks for, or an error that says where to get them."""
    from botocore.credentials import Credentials

    from sen12builder.support.aws import aws_credentials

    if not access.key_variable:
        return aws_credentials(f"Reading the requester-pays bucket of {catalog}")
    key_variable = access.key_variable
    secret_variable = access.secret_variable or ""
    key = os.environ.get(key_variable, "").strip()
    secret = os.environ.get(secret_variable, "").strip()
    if not (key and secret):
        where = f" Get them from {access.keys_from}" if access.keys_from else ""
        raise InputError(f"{catalog} needs S3 keys in the variables {key_variable} and {secret_variable}.{where}")
    return Credentials(key, secret)
