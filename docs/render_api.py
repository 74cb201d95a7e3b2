"""Writes api.md from the docstrings."""

import inspect
import re
import textwrap
from pathlib import Path

import jax_segops

FUNCTIONS = sorted(
    jax_segops.__all__,
    key=lambda name: (
        name == "explain",
        not name.startswith("segment"),
        name not in ("top_k", "argsort", "sort", "unique"),
        name != "top_k",
        "nonzero" not in name,
        name != "nonzero",
        name,
    ),
)
HEADER = """<!-- Written by render_api.py from the docstrings. -->
# API reference

These are all the public names, apart from those of
[`jax_segops.qdax`](quality-diversity.md#with-qdax).
[Semantics](semantics.md) has the rules that they share.

```pycon
>>> import jax, jax.numpy as jnp
>>> from jax_segops import *
```
"""


def render_function(name: str) -> str:
    function = getattr(jax_segops, name)
    parameters = inspect.signature(function).parameters.values()
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    signature = textwrap.fill(f"{name}{bare}", 90, subsequent_indent=" " * (len(name) + 1))
    text, *sections = re.split(r"\n(Args|Returns|Examples):\n", inspect.getdoc(function) or "")
    parts = [f"\n## {name}", f"```text\n{signature}\n```", text.strip()]
    for title, indented in zip(sections[::2], sections[1::2], strict=True):
        body = textwrap.dedent(indented).strip()
        formats = {
            "Args": re.sub(r"(?m)^(\w+):", r"- `\1`:", body),
            "Returns": f"**Returns.** {body}",
            "Examples": f"```pycon\n{body}\n```",
        }
        parts.append(formats[title])
    return "\n\n".join(parts) + "\n"


def render() -> str:
    return HEADER + "".join(map(render_function, FUNCTIONS))


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(render(), "utf-8")
