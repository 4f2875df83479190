"""Reads settings from TOML, and turns what is wrong with them into one plain message."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from sen12builder.errors import InputError
from sen12builder.support.wording import unknown

MAX_TOML_BYTES = 1_000_000

Share = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel):
    """A frozen value that names a misspelt key."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if isinstance(values, Mapping):
            for key in values:
                if key not in cls.model_fields:
                    raise ValueError(unknown("setting", key, cls.model_fields))
        return values

    @classmethod
    def checked(cls, values: Mapping[str, Any], origin: str = "") -> Self:
        """Validate `values`. An `InputError` names `origin`, the key and the fault."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            reason = first["msg"].removeprefix("Value error, ")
            if first["type"] not in ("value_error", "missing"):
                reason += f", but it is {first['input']!r}."
            key = ".".join(map(str, first["loc"]))
            raise InputError(": ".join(filter(None, (origin, key, reason)))) from None


def listed(names: str | Iterable[str]) -> list[str]:
    """Names as a list, from any collection of them or from a text with commas or spaces between."""
    return names.replace(",", " ").split() if isinstance(names, str) else [str(name) for name in names]


def expanded(path: str | os.PathLike[str]) -> Path:
    """With `~` as the home folder. As in a shell, `~name` stays as it is where there is no such user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def read_toml(path: Path) -> dict[str, Any]:
    """The table in a TOML file."""
    try:
        if path.stat().st_size > MAX_TOML_BYTES:
            raise InputError(f"{path} is over {MAX_TOML_BYTES:,} bytes, too large for a settings file.")
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}. Correct it and run again.") from None
