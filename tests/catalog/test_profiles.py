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
