import pytest

from sen12builder.catalog.profile import load_profile
from sen12builder.errors import InputError


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('extends = "earth-search"\npagesize = 5', "no setting 'pagesize'. Did you mean 'page_size'"),
        ('extends = "earth-search"\n[collections.x]\nofset = "none"', "collections.x: .*Did you mean 'offset'"),
        ('extends = "earth-search"\n[collections.x.assets]\nB2 = "blue"', "no band 'B2'"),
        ('url = "https://example.org"\nl2a = ["mine"]', r"set offset under \[collections.mine\]"),
        ('extends = "own.toml"', "circle"),
        ("url = https://example.org", "not valid TOML.*line 1"),
        ("page_size = 5", "url: Field required"),
    ],
)
def test_a_wrong_profile_is_explained(tmp_path, text, message):
    (tmp_path / "own.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_profile(tmp_path / "own.toml")


SAFE = "S2A_MSIL1C_20240116T000741_N0510_R130_T01CVP_20240116T010505.SAFE"


@pytest.mark.parametrize(
    ("catalog", "href", "address"),
    [
        ("earth-search", "s3://sentinel-s2-l2a/tiles/24/M/WV/2023/7/1/0/B8A.jp2", "s3://sentinel-s2-l1c/{}"),
        ("earth-search", "s3://sentinel-s2-l2a/tiles/24/M/WV/2023/7/1/0/R10m/B02.jp2", "s3://sentinel-s2-l2a/{}"),
        (
            "copernicus-google",
            f"s3://eodata/Sentinel-2/MSI/L1C/2024/01/16/{SAFE}/GRANULE/B02.jp2",
            f"https://storage.googleapis.com/gcp-public-data-sentinel-2/tiles/01/C/VP/{SAFE}/GRANULE/B02.jp2",
        ),
    ],
)
def test_addresses_are_rewritten(catalog, href, address):
    assert load_profile(catalog).address(href) == address.format(href.split("/", 3)[3])


@pytest.mark.parametrize(
    ("rule", "message"), [("match = '('\nreplace = ''", "regular"), ("match = 'a'\nreplace = '\\1'", "group")]
)
def test_a_wrong_rule_is_refused(tmp_path, rule, message):
    (tmp_path / "own.toml").write_text(f"extends = 'earth-search'\n[[rewrite]]\n{rule}")
    with pytest.raises(InputError, match=message):
        load_profile(tmp_path / "own.toml")
