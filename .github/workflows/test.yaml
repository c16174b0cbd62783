name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: make lint

  envtest:
    name: envtest (Kubernetes ${{ matrix.kubernetes }})
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - { kubernetes: 1.30.3, python: "3.11" }
          - { kubernetes: 1.34.3, python: "3.13" }
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: make venv
      - run: .venv/bin/pytest tests/unit
      - run: .venv/bin/pytest tests/integration --cluster=envtest --kubernetes-version=${{ matrix.kubernetes }}
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: envtest-${{ matrix.kubernetes }}
          path: test-artifacts
          if-no-files-found: ignore

  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: make venv
      - name: Build the images
        run: .venv/bin/python -m vdi_testkit.images "$RUNNER_TEMP/images"
      - run: .venv/bin/pytest tests/integration --cluster=kind --image-archives="$RUNNER_TEMP/images"
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: kind
          path: test-artifacts
          if-no-files-found: ignore
