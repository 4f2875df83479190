"""obstore's client for a bucket's URL, with the user's usual credentials."""

import functools
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from obstore.exceptions import BaseError
from obstore.store import from_url

from sen12builder.errors import InputError
from sen12builder.support.aws import INSTANCE_ADVICE, aws_credentials, aws_session, may_use_instance_identity
from sen12builder.support.certificates import certificate_bundles

_AZURE_SECRETS = (
    "KEY",
    "SAS_TOKEN",
    "STORAGE_TOKEN",
    "CLIENT_SECRET",
    "TOKEN_FILE",
    "AZURE_CLI",
    "EMULATOR",
    "SKIP_SIGNATURE",
)
_GOOGLE_SECRETS = ("SERVICE_ACCOUNT", "APPLICATION_CREDENTIALS", "SKIP_SIGNATURE")
_RETRIES = {"max_retries": 8, "retry_timeout": timedelta(seconds=40)}


@functools.cache
def client(url: str) -> Any:
    """The store under `url`."""
    scheme = url.partition("://")[0]
    options: dict[str, Any] = {}
    if scheme == "s3":
        options = _s3_options(url)
    elif scheme == "gs":
        logged_in = (Path.home() / ".config/gcloud/application_default_credentials.json").exists()
        _require(logged_in or _any_set("GOOGLE_", _GOOGLE_SECRETS), url, "GOOGLE_APPLICATION_CREDENTIALS")
    elif scheme in ("az", "abfs", "abfss"):
        _require(_any_set("AZURE_", _AZURE_SECRETS), url, "AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY")
    else:
        raise InputError(f"A dataset cannot lie at {scheme}://. Give a folder, or an s3://, gs:// or az:// URL.")
    options["client_options"] = _client_options() | options.get("client_options", {})
    try:
        return from_url(url, retry_config=_RETRIES, **options)  # type: ignore[call-overload]
    except (BaseError, ValueError) as error:
        raise InputError(f"Cannot use {url}: {str(error).splitlines()[0]}") from None


def _client_options() -> dict[str, Any]:
    """obstore gives a whole request 30 s, which is too little for an upload on a slow link."""
    options = {"timeout": "5m"}
    if certificates := "\n".join(path.read_text() for path in certificate_bundles() if path.is_file()):
        options["root_certificate"] = certificates
    return options


def _s3_options(url: str) -> dict[str, Any]:
    session = aws_session()
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    endpoint = endpoint or session.get_scoped_config().get("endpoint_url")
    region = os.environ.get("AWS_REGION") or session.get_config_variable("region") or "us-east-1"
    options: dict[str, Any] = {"region": region, "client_options": {"allow_http": bool(endpoint)}}
    if endpoint:
        options["endpoint"] = endpoint
    if os.environ.get("AWS_SKIP_SIGNATURE", "").lower() in ("true", "1"):
        return options
    credentials = aws_credentials(f"The bucket of {url}")

    def provide() -> dict[str, Any]:
        now = credentials.get_frozen_credentials()
        keys = {"access_key_id": now.access_key, "secret_access_key": now.secret_key, "token": now.token}
        return keys | {"expires_at": datetime.now(UTC) + timedelta(minutes=9)}

    return options | {"credential_provider": provide}


def _any_set(prefix: str, parts: tuple[str, ...]) -> bool:
    return any(name.startswith(prefix) and any(part in name for part in parts) for name in os.environ)


def _require(found: bool, url: str, variables: str) -> None:
    if not found and not may_use_instance_identity():
        raise InputError(f"The bucket of {url} needs credentials. Set {variables}. {INSTANCE_ADVICE}")
