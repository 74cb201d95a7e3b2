"""What a build says about the package."""

import importlib.metadata
import re
import runpy
import shutil

import pytest
from processes import ROOT

ADDRESS = "https://example.org/segops"


@pytest.fixture
def metadata_for(tmp_path, monkeypatch):
    provider = runpy.run_path(str(ROOT / "cmake" / "package_metadata.py"))["Provider"]()
    shutil.copy(ROOT / "README.md", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("JAX_SEGOPS_REPOSITORY", raising=False)

    def metadata(state):
        provider.build_state(state)
        return provider.dynamic_metadata({}, {"version": "1.2"})

    return metadata


def test_the_page_for_pypi_links_to_the_releases_files(metadata_for, monkeypatch):
    assert metadata_for("sdist")["urls"] == {}
    monkeypatch.setenv("JAX_SEGOPS_REPOSITORY", ADDRESS)
    page = metadata_for("sdist")["readme"]["text"]
    assert f"]({ADDRESS}/raw/v1.2/docs/images/operations.png)" in page
    assert "`pip install jax-segops`" in page
    for link in re.findall(r"\]\(([^)#]*)", page):
        assert (ROOT / re.fullmatch(f"{ADDRESS}/(?:raw|blob)/v1.2/(.*)", link)[1]).exists()


def test_a_wheel_takes_the_address_from_its_sdist(metadata_for, tmp_path, monkeypatch):
    (tmp_path / "PKG-INFO").write_text(f"Name: jax-segops\nProject-URL: Source, {ADDRESS}\n")
    monkeypatch.setenv("JAX_SEGOPS_NATIVE", "OFF")
    metadata = metadata_for("wheel")
    assert metadata["urls"]["Issues"] == f"{ADDRESS}/issues"
    assert (metadata["license"], metadata["license-files"]) == ("Apache-2.0", ["LICENSE"])


def test_the_installed_package_holds_each_licence_that_it_lists():
    package = importlib.metadata.distribution("jax_segops")
    texts = [package.read_text(f"licenses/{x}") for x in package.metadata.get_all("License-File")]
    assert all(texts)
    assert any("Redistributions in binary form" in text for text in texts) == (
        "BSD-3-Clause" in package.metadata["License-Expression"]
    )
