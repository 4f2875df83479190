"""Shows a message, which names settings and calls as Python does, in the terms of the command line."""

import ast
import re
import shlex
from collections.abc import Collection
from typing import Any

_COMMANDS = {"import_dataset": "import", "remask": "mask", "survey": "plan"}
_FLAGS = {"min_distance_km": "--min-distance", "source": "--from", "source_layer": "--from-layer"}
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_CALL = rf"sen12builder\.\w+\((?:{_QUOTED}|[\w=, ])*\)"
_SETTING = rf"(?P<name>[a-z_]+)(?:=(?:{_QUOTED}|\w+))?"
_IN_BACKTICKS = re.compile(rf"`(?P<code>{_CALL}|{_SETTING})`")


def as_typed(message: str, flags: Collection[str]) -> str:
    """Turn `limit=3` into --limit 3, and a call into its command. What is none of the `flags` stays as it is."""

    def retyped(found: re.Match[str]) -> str:
        name = found["name"]
        if name and _flag(name) not in flags:
            return found[0]
        try:
            return shlex.join(_words(ast.parse(found["code"]).body[0]))
        except (AttributeError, SyntaxError, ValueError):
            return found[0]

    return _IN_BACKTICKS.sub(retyped, message)


def _words(statement: Any) -> list[str]:
    if isinstance(statement, ast.Assign):
        return _option(ast.unparse(statement.targets[0]), statement.value)
    if isinstance(statement.value, ast.Name):
        return [_flag(statement.value.id)]
    call = statement.value
    words = ["sen12builder", _COMMANDS.get(call.func.attr, call.func.attr)]
    words += [str(ast.literal_eval(argument)) for argument in call.args]
    for keyword in call.keywords:
        words += _option(keyword.arg, keyword.value)
    return words


def _option(name: str, node: ast.expr) -> list[str]:
    # A name such as N stands for a value.
    value = node.id if isinstance(node, ast.Name) else ast.literal_eval(node)
    return [_flag(name)] if value is True else [_flag(name), str(value)]


def _flag(name: str) -> str:
    return _FLAGS.get(name) or f"--{name.replace('_', '-')}"
