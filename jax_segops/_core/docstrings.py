"""Lets a docstring borrow the text of its arguments from another, so that it is written once.

The last entry under "Args:" may be "...: As in `other`.". That is replaced by the entries of
`other` for all remaining arguments, so `help()` shows every argument.
"""

import inspect
import re
import textwrap
from collections.abc import Callable, Mapping

_SECTION = re.compile(r"(?m)(?<=^Args:)(?:\n    .*)+")


def argument_texts(name: str, functions: Mapping[str, Callable[..., object]]) -> dict[str, str]:
    """The text for each argument that has one, in the order of the function's signature."""
    section = textwrap.dedent("".join(_SECTION.findall(inspect.getdoc(functions[name]) or "")))
    texts = dict(re.findall(r"(?m)^(\S+): (.*(?:\n .*)*)", section))
    if "..." in texts:
        texts = argument_texts(texts["..."].split("`")[1], functions) | texts
    return {x: texts[x] for x in inspect.signature(functions[name]).parameters if x in texts}


def fill_in_arguments(functions: Mapping[str, Callable[..., object]]) -> None:
    for name, function in functions.items():
        entries = "".join(f"\n{x}: {text}" for x, text in argument_texts(name, functions).items())
        parts = _SECTION.split(inspect.getdoc(function) or "")  # `python -OO` leaves no docstring.
        function.__doc__ = textwrap.indent(entries, "    ").join(parts)
