import threading

import pytest

import sen12builder
from sen12builder.errors import InputError, StorageError
from sen12builder.storage import claims
from sen12builder.storage.addresses import locate
from sen12builder.storage.clients import client


def test_writers_of_different_bytes_never_mix_in_a_bucket(bucket, tmp_path, monkeypatch):
    monkeypatch.setattr(claims, "LEASE_S", 3)
    location, names = locate(bucket), ["zarr.json", *"abcdefgh"]
    location.write("claims/site", b"a writer that died")
    for digest in "xy":
        (tmp_path / digest).mkdir()
        for name in names:
            (tmp_path / digest / name).write_text(digest)
    writers = [threading.Thread(target=location.publish, args=(tmp_path / digest, "site", digest)) for digest in "xy"]
    for action in ("start", "join"):
        for writer in writers:
            getattr(writer, action)()
    assert len({location.read(f"site/{name}") for name in names}) == 1


def test_a_bucket_without_credentials_or_existence_is_explained(bucket, monkeypatch):
    with pytest.raises(StorageError, match="NoSuchBucket"):
        sen12builder.open("s3://absent/data")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    for url in ("s3://data/other", "gs://data/other", "az://data/other"):
        with pytest.raises(InputError, match="credentials"):
            sen12builder.open(url)


def test_a_file_too_large_to_copy_in_a_bucket_is_still_moved(bucket, monkeypatch):
    monkeypatch.setattr("sen12builder.storage.bucket.MAX_COPY_BYTES", 3)
    location = locate(bucket)
    location.write("old/shard", b"pixels")
    location.move("old/shard", "new/shard")
    assert (location.read("new/shard"), location.names("old")) == (b"pixels", [])


@pytest.mark.parametrize("url", ["s3://data/slow", "gs://data/slow", "az://data/slow"])
def test_an_upload_may_take_minutes_in_every_cloud(monkeypatch, url):
    for name in ("AWS_SKIP_SIGNATURE", "GOOGLE_SKIP_SIGNATURE", "AZURE_SKIP_SIGNATURE"):
        monkeypatch.setenv(name, "true")
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "account")
    assert client(url).client_options["timeout"] == "5m"
