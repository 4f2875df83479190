import inspect

import pytest
import typer.main

import sen12builder
from sen12builder.cli import app
from sen12builder.errors import InputError
from sen12builder.pipeline.options import RECIPE_KEYS, BuildKeywords, Options
from sen12builder.samples.selection import Selection, SelectionKeywords
from sen12builder.torch.dataset import DatasetKeywords, Sen12Dataset


def test_the_typed_keywords_are_the_settings_that_exist():
    keywords = {*BuildKeywords.__annotations__, "out", "regions"}
    assert keywords == {*Options.model_fields, *RECIPE_KEYS, "config", "regions"}
    assert {option.name for option in typer.main.get_command(app).commands["build"].params} <= keywords
    assert SelectionKeywords.__annotations__.keys() == Selection.model_fields.keys()
    named = inspect.signature(Sen12Dataset).parameters.keys() - {"root", "split", "selection"}
    assert DatasetKeywords.__annotations__.keys() == named | Selection.model_fields.keys()


@pytest.mark.parametrize("function", ["build", "survey"])
def test_a_misspelt_keyword_is_named(tmp_path, function):
    with pytest.raises(InputError, match=r"no setting 'maskr'\. Did you mean 'masker'"):
        getattr(sen12builder, function)("world", tmp_path, maskr="scl")
