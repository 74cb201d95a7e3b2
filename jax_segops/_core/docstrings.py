"""Lets a docstring borrow the text of its arguments from another, so that it is written once.

The last entry under "Args:" may be "...: As in `other`.". That is replaced by the entries of
`other` for all remaining arguments, so `help()` shows every argument.
"""

import inspect
import re
import textwrap
from collections.abc import Callable, Mapping

_SECTION = re.compile(r"(?m)(?<=^Args:\n)(?:    .*\n)+")


def argument_texts(name: str, functions: Mapping[str, Callable[..., object]]) -> dict[str, str]:
    """The text for each argument of a function, in the order of its signature."""
    section = textwrap.dedent(_SECTION.findall(inspect.getdoc(functions[name]) or "")[0])
    texts = dict(re.findall(r"(?m)^(\S+): (.*\n(?: .*\n)*)", section))
    if "..." in texts:
        texts = argument_texts(texts["..."].split("`")[1], functions) | texts
    return {each: texts[each] for each in inspect.signature(functions[name]).parameters}


def fill_in_arguments(functions: Mapping[str, Callable[..., object]]) -> None:
    for name, function in functions.items():
        if docstring := inspect.getdoc(function):  # `python -OO` removes them.
            entries = (f"{each}: {text}" for each, text in argument_texts(name, functions).items())
            function.__doc__ = _SECTION.sub(textwrap.indent("".join(entries), "    "), docstring)
