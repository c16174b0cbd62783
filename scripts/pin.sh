#!/bin/sh
# Pins the dependencies in pyproject.toml. Pass --upgrade to move to newer releases.
set -eu
cd "$(dirname "$0")/.."
pin() {
  .venv/bin/uv pip compile --quiet --universal --generate-hashes --python-version 3.11 --no-annotate \
    --custom-compile-command scripts/pin.sh "$@"
}
pin pyproject.toml --output-file requirements/runtime.txt "$@"
pin --group build --output-file requirements/build.txt "$@"
pin pyproject.toml --extra testing --group dev --output-file requirements/dev.txt "$@"
(cd images/jupyter && ../../.venv/bin/uv pip compile --quiet --generate-hashes --python-version 3.13 --python-platform linux \
  --only-binary :all: --no-annotate requirements.in -o requirements.txt "$@")
(cd images/selkies && ../../.venv/bin/uv pip compile --quiet --generate-hashes --python-version 3.13 \
  --python-platform x86_64-manylinux_2_36 --only-binary :all: --no-annotate --custom-compile-command scripts/pin.sh \
  requirements.in -o requirements.txt "$@")
agent() {
  (cd images/desktop/agent && ../../../.venv/bin/uv pip compile --quiet --generate-hashes --python-version 3.13 \
    --python-platform x86_64-manylinux_2_36 --only-binary :all: --no-annotate --custom-compile-command scripts/pin.sh pyproject.toml "$@")
}
agent --output-file requirements.txt "$@"
agent --extra video --output-file requirements-video.txt "$@"
