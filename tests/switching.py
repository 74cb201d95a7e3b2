"""The lines of the table in docs/switching.md, and inputs for them.

As a script, it records what the other libraries return. It needs jraph, torch and torch-scatter.
"""

import json
import re

import jax
import numpy as np
from processes import ROOT, TESTS

TABLE = (ROOT / "docs" / "switching.md").read_text("utf-8").partition("\n## ")[0]
LINES = dict(re.findall(r"(?m)^\| `(.*?)` \| `(.*)` \|$", TABLE))
RECORDED = TESTS / "switching_results.json"


def inputs_for(theirs):
    """Yields the variables of a line, once for each shape of ids or offsets that it may take."""
    x, out = (np.float32(np.arange(n) * 7 % n - n // 2).reshape(6, -1, 2) for n in (36, 48))
    names = {"x": x, "h": x[:, 0], "q": x[:3, 1], "out": out, "k": 4, "d": 1, "a": x > 9, "n": 5}
    names |= {"keep": x[:, 0, 0] < 0, "w": np.float32([2, -1, 3, 1, 2, 4])}
    names |= {"senders": np.int32([0, 5, 0, 1, 3, 4]), "n_node": np.int32([2, 0, 4])}
    names |= {"ids": np.int32([0, 0, 2, 2, 2, 3]), "indptr": np.int32([0, 2, 2, 6])}
    ids = np.int32(np.arange(36) ** 2 % 7 % 4).reshape(x.shape)
    others = {
        "scatter.scatter": [{"ids": ids[0, :, 1]}, {"ids": ids[..., 0]}, {"ids": ids}],
        "_coo": [{}, {"ids": np.sort(ids[..., 0])}],
        "_csr(x, ": [{}, {"indptr": np.int32([[0, 1, 3]])}, {"indptr": np.sort(ids[..., 0])}],
    }
    for other in next((cases for part, cases in others.items() if part in theirs), [{}]):
        yield names | other


def as_lists(results):
    results = results if isinstance(results, tuple | list) else [results]
    return [
        {"shape": list(x.shape), "values": np.float64(x).round(5).ravel().tolist()}
        for x in map(np.asarray, results)
    ]


def main():
    import jraph
    import torch
    import torch_scatter

    def tensor(x):
        return torch.tensor(x, dtype=torch.long if x.dtype == np.int32 else None)

    def run(theirs, names):
        if theirs.startswith("torch"):
            names = jax.tree.map(lambda x: tensor(x) if isinstance(x, np.ndarray) else x, names)
        libraries = {"jraph": jraph, "torch": torch, "torch_scatter": torch_scatter}
        return as_lists(eval(theirs, libraries | names))

    entries = (
        f"{json.dumps(theirs)}: {json.dumps([run(theirs, names) for names in inputs_for(theirs)])}"
        for theirs in LINES
        if theirs.startswith(("jraph", "torch"))
    )
    RECORDED.write_text("{\n" + ",\n".join(entries) + "\n}\n")


if __name__ == "__main__":
    main()
