from datetime import date

import pytest

from sen12builder.errors import InputError
from sen12builder.recipe import Recipe


@pytest.mark.parametrize(
    ("given", "start", "end"),
    [
        ("2023/01/05", date(2023, 1, 5), date(2023, 1, 5)),
        (" 2023-1-5", date(2023, 1, 5), date(2023, 1, 5)),
        (20230105, date(2023, 1, 5), date(2023, 1, 5)),
        ("2024-02", date(2024, 2, 1), date(2024, 2, 29)),
        (2023, date(2023, 1, 1), date(2023, 12, 31)),
    ],
)
def test_a_month_or_a_year_means_all_of_it(given, start, end):
    recipe = Recipe.checked({"start": given, "end": given})
    assert (recipe.start, recipe.end) == (start, end)


@pytest.mark.parametrize("given", ["05/01/2023", "2023-13", "2023-02-30", 2023.10, "23"])
def test_other_days_are_refused(given):
    with pytest.raises(InputError, match="is not a day"):
        Recipe.checked({"start": given})
