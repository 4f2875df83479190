import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sen12builder
from helpers import run, run_process
from sen12builder.cli.rewording import as_typed
from sen12builder.errors import InputError
from sen12builder.support.wording import call

FLAGS = {"--out", "--limit", "--radar", "--requester-pays", "--min-distance"}


@pytest.mark.parametrize(
    ("message", "typed"),
    [
        ("Give `limit=N`, or another `out`.", "Give --limit N, or another --out."),
        ("With `limit=3` and `radar='rtc'`", "With --limit 3 and --radar rtc"),
        ("Give `requester_pays=True`, or lower `min_distance_km`.", "Give --requester-pays, or lower --min-distance."),
        (call("remask", "my data", masker="scl"), "sen12builder mask 'my data' --masker scl"),
        (
            "Raise `max_days`; `ls` is a site, and so is `out=1x`.",
            "Raise `max_days`; `ls` is a site, and so is `out=1x`.",
        ),
    ],
)
def test_settings_become_flags_and_other_text_stays(message, typed):
    assert as_typed(message, FLAGS) == typed


@given(st.text() | st.sampled_from(["a`out`b", 'it\'s "$(here)"', "C:\\data\\new", "x'), repair=True)`"]))
def test_any_path_stays_one_word_of_its_command(path):
    assert shlex.split(as_typed(call("verify", path, repair=True), FLAGS)) == [
        "sen12builder",
        "verify",
        path,
        "--repair",
    ]


def test_each_interface_is_answered_in_its_own_terms(tmp_path):
    with pytest.raises(InputError, match="`sites` and `limit` count sites"):
        sen12builder.build("world", tmp_path, limit=0)
    for command in (run, run_process):
        said = command("build", "--regions", "world", "--out", tmp_path, "--limit", 0, status=2)
        assert said == "Error: --sites and --limit count sites, so give 1 or more.\n"


def test_only_the_command_line_and_whole_commands_name_flags():
    package = Path(sen12builder.__file__).parent
    whole_command = re.compile(r"(sen12builder|pyproj) \w+ |command \+= |^# ")
    for path in set(package.rglob("*.py")) - set(package.glob("cli/*.py")):
        for line in path.read_text().splitlines():
            assert not re.search(r"--[a-z]", line) or whole_command.search(line), (path, line)
