"""Every Python example in the docstrings, README and manual runs, and prints what it says."""

import doctest
import inspect
import re
import runpy

import jax
import jax.numpy as jnp
import pytest
from processes import ROOT, run_python

import jax_segops

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = {
    page.name: re.findall(r"```pycon\n(.*?)```", page.read_text("utf-8"), re.S) for page in PAGES
}


def check_examples(name, text, names):
    examples = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(
        examples
    )
    assert attempted > 0
    assert failed == 0


@pytest.mark.always
@pytest.mark.parametrize("name", jax_segops.__all__)
def test_docstring(name):
    function = getattr(jax_segops, name)
    check_examples(name, function.__doc__, {"jax": jax, "jnp": jnp} | vars(jax_segops))


@pytest.mark.always
@pytest.mark.parametrize("name", jax_segops.__all__)
def test_help_explains_every_argument(name):
    function = getattr(jax_segops, name)
    section = function.__doc__.partition("Args:\n")[2].partition("\n\n")[0]
    assert re.findall(r"(?m)^    (\S+): ", section) == list(inspect.signature(function).parameters)
    assert ": As in `" not in section


@pytest.mark.extended
def test_the_package_loads_without_docstrings():
    program = "import jax_segops; print(bool(jax_segops.nonzero.__doc__))"
    assert run_python("-OO", "-c", program).strip() == "False"


@pytest.mark.always
@pytest.mark.cpu_kernels
@pytest.mark.parametrize("name", [name for name, blocks in BLOCKS.items() if blocks])
def test_page(name):
    with jax.default_device(jax.devices("cpu")[0]):
        check_examples(name, "\n".join(BLOCKS[name]), {})


@pytest.mark.always
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_no_example_escapes(page):
    text = page.read_text("utf-8")
    assert "```python" not in text
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings]


def test_the_api_page_matches_the_docstrings():
    render = runpy.run_path(str(ROOT / "docs" / "render_api.py"))["render"]
    assert (ROOT / "docs" / "api.md").read_text("utf-8") == render(), "Run docs/render_api.py."
