# This workflow has not yet been run. actionlint accepts it.
name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm  # .ci/run installs Debian's drivers and Chromium
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

  others:
    strategy:
      fail-fast: false
      matrix:
        system: [windows-latest, macos-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install ".[dev]"
      - run: lanewise devices --test
      - run: pytest -n auto
        env:
          CI: "false"  # so that tests which need Mesa or Chromium skip
