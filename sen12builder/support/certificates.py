"""The certificates that a user's environment adds to the usual ones."""

import os
from pathlib import Path

from sen12builder.errors import NetworkError

BUNDLE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")


def certificate_bundles() -> tuple[Path, ...]:
    """The files or folders of certificates that the environment names, as a company sets for its proxy."""
    named = {os.environ[variable]: variable for variable in BUNDLE_VARIABLES if os.environ.get(variable)}
    for path, variable in named.items():
        # OpenSSL itself passes over a wrong SSL_CERT_FILE.
        if variable != "SSL_CERT_FILE" and not Path(path).exists():
            raise NetworkError(f"{variable} names the certificates in {path}, which does not exist. Correct it.")
    return tuple(path for path in map(Path, named) if path.exists())
