# A version tag builds, tests and publishes a release. A run started by hand publishes nothing.
name: Release

on:
  push:
    tags: ["v[0-9]*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  checks:
    uses: ./.github/workflows/ci.yml
    with:
      steps: full

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # This also makes the wheel without kernels, for systems that have no other.
      - run: pipx run build
        env:
          JAX_SEGOPS_NATIVE: "OFF"
          JAX_SEGOPS_REPOSITORY: ${{ github.server_url }}/${{ github.repository }}
      - run: pipx run twine check --strict dist/*
      - name: Check that the tag names the package's version
        if: github.event_name == 'push'
        run: ls "dist/jax_segops-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: actions/upload-artifact@v6
        with:
          name: dist-source
          path: dist/*

  # The wheels are built and tested from the sdist, which shows that it is complete.
  wheels:
    needs: sdist
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: dist-source
      - run: tar -xzf ./*.tar.gz --strip-components=1
      - run: pipx run cibuildwheel --output-dir dist
      - uses: actions/upload-artifact@v6
        with:
          name: dist-${{ matrix.os }}
          path: dist/*.whl

  windows-wheels:
    needs: sdist
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: dist-source
      - run: tar -xzf ./*.tar.gz --strip-components=1
      - uses: mamba-org/setup-micromamba@v2
      - run: pipx install uv
      - run: scripts/build_windows_wheels.sh dist 3.11 3.12 3.13 3.14 3.15
      - uses: actions/upload-artifact@v6
        with:
          name: dist-windows
          path: dist/*.whl

  windows-tests:
    needs: windows-wheels
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13", "3.14", "3.15"]
    runs-on: windows-2025
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/download-artifact@v7
        with:
          pattern: dist-{source,windows}
          merge-multiple: true
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: tar -xzf ./*.tar.gz --strip-components=1 && rm -r jax_segops
      - run: pip install "$(ls ./*"-cp${VERSION/./}-win_amd64.whl")[test]"
        env:
          VERSION: ${{ matrix.python }}
      - run: python -m jax_segops --check | tee report && grep -q "instruction set avx" report
      - run: pytest -n auto

  publish:
    if: github.event_name == 'push'
    needs: [checks, wheels, windows-tests]
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write # PyPI trusts this workflow's identity, so no token is stored.
    steps:
      - uses: actions/download-artifact@v7
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
