"""Writes api.md from the docstrings."""

import inspect
import re
import textwrap
from pathlib import Path

import jax_segops
from jax_segops._core.docstrings import argument_texts

# Each function comes after those whose arguments it shares.
GROUPS = {
    "Winners": "segment_argmax segment_argmin segment_max segment_min",
    "Sums": "segment_sum segment_mean segment_var segment_std segment_dot",
    "Softmax": "segment_softmax segment_log_softmax segment_logsumexp",
    "Top-k and rank": "segment_top_k segment_rank top_k",
    "Nonzero": "nonzero flatnonzero argwhere compress",
    "Sorting": "argsort sort unique",
    "How a call runs": "explain",
}
HEADER = """<!-- Written by render_api.py from the docstrings. -->
# API reference

These are all the public names, apart from those of
[`jax_segops.qdax`](quality-diversity.md#with-qdax). [The guide](guide.md) introduces them, and says
what it means that an element [takes part](guide.md#padding-and-empty-segments).
[Semantics](semantics.md) has the rules that they share. Each argument is explained once here, and
`help()` shows all of a function's arguments together.

| Subject | Functions |
|---|---|
{index}

```pycon
>>> import jax, jax.numpy as jnp
>>> from jax_segops import *
```
"""


def link(name: str) -> str:
    return f"[`{name}`](#{name})"


def render_arguments(name: str, explained_in: dict[tuple[str, str], str]) -> str:
    """Links to each text that `explained_in` has already, and adds the others to it."""
    own: list[str] = []
    shared: dict[str, list[str]] = {}
    for argument, text in argument_texts(name, vars(jax_segops)).items():
        source = explained_in.setdefault((argument, text), name)
        if source == name:
            own.append(f"- `{argument}`: {text}")
        else:
            shared.setdefault(source, []).append(f"`{argument}`")
    links = [f"- {', '.join(names)}: As in {link(source)}." for source, names in shared.items()]
    return "\n".join(own + links)


def render_function(name: str, explained_in: dict[tuple[str, str], str]) -> str:
    function = getattr(jax_segops, name)
    parameters = inspect.signature(function).parameters.values()
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    signature = textwrap.fill(f"{name}{bare}", 90, subsequent_indent=" " * (len(name) + 1))
    text, *sections = re.split(r"\n(Args|Returns|Examples):\n", inspect.getdoc(function) or "")
    parts = [f"\n## {name}", f"```text\n{signature}\n```", text.strip()]
    for title, indented in zip(sections[::2], sections[1::2], strict=True):
        body = textwrap.dedent(indented).strip()
        formats = {
            "Args": render_arguments(name, explained_in),
            "Returns": f"**Returns.** {body}",
            "Examples": f"```pycon\n{body}\n```",
        }
        parts.append(formats[title])
    return "\n\n".join(parts) + "\n"


def render() -> str:
    groups = {subject: names.split() for subject, names in GROUPS.items()}
    functions = [name for names in groups.values() for name in names]
    if missing := set(jax_segops.__all__) - set(functions):
        raise ValueError(f"Add {missing} to GROUPS.")
    index = (f"| {subject} | {', '.join(map(link, names))} |" for subject, names in groups.items())
    explained_in: dict[tuple[str, str], str] = {}
    sections = "".join(render_function(name, explained_in) for name in functions)
    return HEADER.format(index="\n".join(index)) + sections


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(render(), "utf-8")
