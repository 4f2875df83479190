"""Reads settings from TOML, and turns what is wrong with them into one plain message."""

import os
import tomllib
from collections.abc import Collection, Iterable, Mapping, Sequence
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


def listed(names: str | Iterable[object] | None) -> list[str]:
    """Names as a list, from a text with commas or spaces between, or from any collection of such texts."""
    if names is None:
        return []
    texts = [names] if isinstance(names, str) else names
    return [name for text in texts for name in str(text).replace(",", " ").split()]


def as_choice(name: object) -> str:
    """The name of a method or a benchmark as we spell it, from any case and with underscores for hyphens."""
    return str(name).strip().lower().replace("_", "-")


def require_choices(kind: str, names: Sequence[str], choices: Collection[str]) -> None:
    """Refuse names that are not among the choices, and none at all."""
    if not names:
        raise InputError(f"Give at least one {kind}. Choose from: {', '.join(choices)}.")
    for name in names:
        if name not in choices:
            raise InputError(unknown(kind, name, choices))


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
