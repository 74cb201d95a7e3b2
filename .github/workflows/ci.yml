name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
    inputs:
      steps:
        description: What to pass to .ci/run
        type: string
        required: true

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The checks install from a git URL of this clone.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # The sanitizers cannot map their shadow memory with the runner's wider address randomisation.
      - run: sudo sysctl vm.mmap_rnd_bits=28
      - run: .ci/run "$STEPS"
        env:
          STEPS: ${{ inputs.steps || 'commit' }}
