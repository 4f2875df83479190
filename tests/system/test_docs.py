"""Runs the examples in the docs, in a folder where `sen12builder demo` has run.

A block under a `<!-- needs ... -->` comment cannot run here, so only its syntax and options are checked.
"""

import ast
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import typer.main

from helpers import run, run_process
from sen12builder.catalog.profile import Collection, LayerRule, Profile, S3Access, load_profile
from sen12builder.cli import app
from sen12builder.recipe import Recipe
from sen12builder.samples.selection import Selection

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- needs [^>]*-->\n)?```(python|sh|toml)\n(.*?)```", re.DOTALL)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The folder that `sen12builder demo` makes, and what it printed."""
    folder = tmp_path_factory.mktemp("cwd")
    return folder / "demo", run_process("demo", cwd=folder)


def commands(text):
    lines = re.findall(r"^sen12builder (.*)", text.replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def check_options(arguments):
    command = typer.main.get_command(app)
    while hasattr(command, "commands") and arguments:
        command, arguments = command.commands[arguments[0]], arguments[1:]
    known = {name for option in command.params for name in option.opts + option.secondary_opts}
    assert {word for word in arguments if word.startswith("--")} <= known


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_examples_run(page, demo, tmp_path, monkeypatch):
    shutil.copytree(demo[0], tmp_path / "demo", ignore=shutil.ignore_patterns("catalog"))
    (tmp_path / "demo/catalog").symlink_to(demo[0] / "catalog")
    monkeypatch.chdir(tmp_path)
    names = {}
    for needs, language, text in BLOCK.findall(page.read_text()):
        if language == "toml":
            Path(re.match(r"# (\S+)", text)[1]).write_text(text)
            assert "regions" in text or load_profile(re.match(r"# (\S+)", text)[1])
        elif language == "python":
            code = compile(ast.parse(text), page.name, "exec")
            needs or exec(code, names)
        for arguments in commands(text) if language == "sh" else ():
            check_options(arguments)
            needs or arguments == ["demo"] or run(*arguments)


def test_links_lead_somewhere_and_the_reference_is_current():
    for page in PAGES:
        for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower().replace("-", " "), (
                anchor
            )
    assert runpy.run_path(ROOT / "scripts/reference.py")["page"]() == (ROOT / "docs/reference.md").read_text()


def test_every_setting_is_documented():
    for page, models in {
        "catalogs": (Profile, Collection, S3Access, LayerRule),
        "building": (Recipe,),
        "training": (Selection,),
    }.items():
        text = (ROOT / f"docs/{page}.md").read_text()
        assert not [
            key for model in models for key in model.model_fields.keys() - {"name", "sources"} if key not in text
        ]


def test_the_demo_says_what_to_try_and_that_works(demo):
    folder, printed = demo
    assert "4 sites built" in printed and (folder / "dataset/report/index.html").exists()
    assert "2 train, 1 val, 1 test" in run(
        *commands(printed.replace("  sen12builder", "sen12builder"))[0], cwd=folder.parent
    )
    assert "4 done before" in run("demo", cwd=folder.parent)


def test_the_wheel_carries_its_data_and_help_imports_nothing_heavy(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path)
    code = (
        "import sys, sen12builder.cli; assert not {'numpy', 'pydantic'} & set(sys.modules)\n"
        "from sen12builder.sites.regions import read_regions; from sen12builder.catalog.profile import *\n"
        "print(sen12builder.__file__, len(read_regions('world')), len(bundled_names()))"
    )
    printed = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    assert printed.split() == [str(tmp_path / "sen12builder/__init__.py"), "1000", "5"]
    assert (tmp_path / "sen12builder/report/index.html").exists()
