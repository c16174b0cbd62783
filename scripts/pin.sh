#!/bin/sh
# Pins the dependencies in pyproject.toml. Pass --upgrade to move to newer releases.
set -eu
cd "$(dirname "$0")/.."
pin() {
  .venv/bin/uv pip compile --quiet --universal --generate-hashes --python-version 3.11 --no-annotate \
    --custom-compile-command scripts/pin.sh pyproject.toml "$@"
}
pin --extra testing --group dev --output-file requirements/dev.txt "$@"
