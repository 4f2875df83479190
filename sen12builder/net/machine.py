"""What this machine's network asks of a client: its proxies, its certificates and its limit on open files."""

import functools
import ssl
from contextlib import suppress
from pathlib import Path

from yarl import URL

from sen12builder.errors import NetworkError

# macOS refuses more than this, whatever its hard limit says.
WANTED_OPEN_FILES = 10_240
# Dask's sockets, the libraries' files, and the shards of the sites in flight.
OTHER_OPEN_FILES = 96
# Each host keeps its idle connections: the catalog, and a store for each sensor.
HOSTS = 3
MIN_CONNECTIONS = 2


@functools.cache
def max_connections() -> int:
    """How many requests this process may have in flight. It first raises its limit on open files, if it may."""
    try:
        import resource
    except ImportError:
        return WANTED_OPEN_FILES // HOSTS
    soft, hard = (
        WANTED_OPEN_FILES if limit == resource.RLIM_INFINITY else limit
        for limit in resource.getrlimit(resource.RLIMIT_NOFILE)
    )
    if soft < (wanted := min(hard, WANTED_OPEN_FILES)):
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
            soft = wanted
    return max((soft - OTHER_OPEN_FILES) // HOSTS, MIN_CONNECTIONS)


@functools.cache
def tls_context(bundles: tuple[Path, ...]) -> ssl.SSLContext:
    """It trusts the system's certificates, these `bundles`, and certifi's, as Python on macOS may have none."""
    import certifi

    context = ssl.create_default_context()
    for path in (Path(certifi.where()), *bundles):
        try:
            context.load_verify_locations(*((None, path) if path.is_dir() else (path,)))
        except OSError:
            raise NetworkError(f"{path} holds no certificates that can be read. Save them as PEM.") from None
    return context


@functools.cache
def proxy_for(origin: URL) -> URL | None:
    """The proxy that the environment names for a scheme, host and port, by the rules of `requests`."""
    from requests.utils import get_environ_proxies, select_proxy

    named = select_proxy(str(origin), get_environ_proxies(str(origin)))
    if not named:
        return None
    # The message must not quote it, because it may hold a password.
    with suppress(ValueError):
        proxy = URL(named if "://" in named else f"http://{named}")
        if proxy.scheme in ("http", "https") and proxy.host:
            return proxy
    raise NetworkError(
        f"The proxy for {origin.host} is no HTTP proxy; SOCKS cannot be used. "
        f"Set {origin.scheme.upper()}_PROXY to one, such as http://proxy.example.org:3128."
    )
