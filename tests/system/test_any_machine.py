import re
import ssl
import subprocess
import sys
import time
from pathlib import Path

import pytest
import trustme

import sen12builder
from helpers import COMMAND, build, build_arguments, free_port, run
from provider import Provider
from sen12builder.cluster import connecting
from sen12builder.net import machine
from simulated import Place


@pytest.fixture
def proxies(monkeypatch):
    """Sets the proxy variables, and no others."""
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name)
        monkeypatch.delenv(name.upper())

    def set_proxies(**variables):
        machine.proxy_for.cache_clear()
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    yield set_proxies
    machine.proxy_for.cache_clear()


@pytest.mark.parametrize("limit", ["-Sn 64", "-n 64"])
def test_eight_sites_under_a_low_limit_of_open_files(stocked, tmp_path, limit):
    places = [Place(f"p{number}", place.lon, place.lat) for number, place in enumerate(stocked.places * 2)][:8]
    stocked.latency = 0.02 if "S" in limit else 0
    arguments = build_arguments(stocked, tmp_path, tmp_path / "out", places, end="2023-05-20")
    command = ["sh", "-c", f'ulimit {limit} && exec "$@"', "sh", *COMMAND, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "8 sites built" in done.stdout, done.stderr


def test_a_companys_certificate_is_named_and_then_trusted(tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "company.pem")
    with Provider(tmp_path / "provider", tls=context) as server:
        arguments = build_arguments(
            server, tmp_path, tmp_path / "out", [Place("a", 2, 45, dates=1).add_to(server.archive)]
        )
        assert re.search("certificate of 127.0.0.1 is not trusted.*REQUESTS_CA_BUNDLE", run(*arguments, status=1))
        monkeypatch.setenv("CURL_CA_BUNDLE", str(tmp_path / "absent.pem"))
        assert "CURL_CA_BUNDLE names" in run(*arguments, status=1)
        monkeypatch.setenv("CURL_CA_BUNDLE", str(tmp_path / "company.pem"))
        assert "1 site built" in run(*arguments)


@pytest.mark.parametrize("variable", ["http_proxy", "ALL_PROXY"])
def test_a_proxy_is_used_and_each_container_gets_its_own_token(provider, tmp_path, proxies, variable):
    """The provider answers as its own proxy, so that no name is looked up."""
    proxies(**{variable: provider.url.removeprefix("http://")})
    provider.archive.base = "http://account.blob.core.windows.net/blob/"
    place = Place("a", 2, 45, dates=1).add_to(provider.archive)
    profile = provider.profile()
    profile.write_text(profile.read_text().replace('["127.0.0.1"]', '["account.blob.core.windows.net"]'))
    (tmp_path / "own.toml").write_text(profile.read_text())
    run(*build_arguments(provider, tmp_path, tmp_path / "out", [place], catalog=tmp_path / "own.toml"))
    place.assert_stored_in(tmp_path / "out")
    assert {path for path, _ in provider.log if "token" in path} == {"/token/account/blob"}


@pytest.mark.parametrize(
    ("proxy", "message"),
    [("dead", "through the proxy 127.0.0.1"), ("locked", "asks for a login"), ("socks", "SOCKS cannot be used")],
)
def test_a_proxy_that_fails_is_named_without_its_password(provider, tmp_path, proxies, proxy, message):
    port = provider.server_port if proxy == "locked" else free_port()
    proxies(http_proxy=f"{'socks5' if proxy == 'socks' else 'http'}://me:HUNTER2@127.0.0.1:{port}")
    provider.fault = lambda path, span: 407
    arguments = build_arguments(provider, tmp_path, tmp_path / "out", [Place("a", 2, 45)])
    provider.profile(tmp_path, patience_s=0.2)
    output = run(*arguments, status=1)
    assert message in output and "HUNTER2" not in output and len(provider.log) <= 2


@pytest.mark.parametrize(("failures", "status"), [(8, 0), (99, 1)])
def test_a_busy_catalog_is_waited_for_and_is_no_bad_input(stocked, tmp_path, failures, status):
    def slow(path, span):
        if path == "/stac/search" and len(stocked.log) <= failures:
            time.sleep(0.1)
            return 504
        return None

    stocked.fault = slow
    arguments = build_arguments(stocked, tmp_path, tmp_path / "out", stocked.places[:1])
    stocked.profile(tmp_path, patience_s=0.1, searches_per_second=1000)
    assert ("is busy or down" if status else "1 site built") in run(*arguments, status=status)


def test_pages_shrink_until_the_server_manages_them(stocked, tmp_path):
    stocked.largest_page = 70
    assert build(stocked, tmp_path, stocked.places[:1], profile={"patience_s": 1}).ok
    stocked.places[0].assert_stored_in(tmp_path / "out")


def test_workers_may_start_slowly_but_not_die_unseen(tmp_path, monkeypatch):
    dying = tmp_path / "python"
    dying.write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/arguments\nexit 3')
    dying.chmod(0o755)
    monkeypatch.setattr(connecting, "cores", lambda: 8)
    monkeypatch.setattr(sys, "executable", str(dying))
    with pytest.raises(sen12builder.Sen12Error, match="ended with status 3"), connecting.connected(None, None):
        pass
    assert int(Path(tmp_path, "arguments").read_text().split()[-1]) >= 300


def test_the_first_estimate_follows_a_sparse_catalog(stocked, tmp_path):
    estimates = []
    for out, period in (("short", {}), ("long", {"start": "2021-01-01"}), ("long", {"start": "2018-06-01"})):
        output = run(*build_arguments(stocked, tmp_path, tmp_path / out, stocked.places[:1], **period))
        estimates.append(float(re.search(r"about ([\d.]+) MB to download", output)[1]))
    assert estimates == pytest.approx([estimates[0]] * 3, rel=0.05)


def test_no_radar_names_the_years_of_one_satellite(stocked, tmp_path):
    stocked.lists = lambda item: "rtc" not in item["collection"]
    assert "from 2022 to March 2025" in run(
        *build_arguments(stocked, tmp_path, tmp_path / "out", stocked.places[:1]), status=1
    )
