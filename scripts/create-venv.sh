#!/bin/sh
# Usage: create-venv.sh PYTHON...
# Creates .venv with the first of these interpreters that is new enough.
set -eu

fail() {
    echo "$1" >&2
    exit 1
}

install_package() {
    command -v apt-get >/dev/null || fail "Install Python 3.11 or newer, with its venv module."
    [ "$(id -u)" = 0 ] || fail "A package is missing. Run: sudo apt-get install $1"
    echo "Installing system packages: $1"
    # One unreachable third-party source fails the update, yet the package may still install.
    apt-get -qq update || true
    DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 \
        install --no-install-recommends "$1" >/dev/null
}

first_new_enough() {
    for candidate; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    return 1
}

first_new_enough "$@" >/dev/null || command -v python3 >/dev/null || install_package python3-venv
python=$(first_new_enough "$@") ||
    fail "None of these is Python 3.11 or newer: $*. Install one, or name it: make PYTHON=/path/to/python"

# Debian and Ubuntu ship ensurepip, which venv needs, in a package of its own.
"$python" -c 'import ensurepip' 2>/dev/null ||
    install_package "$("$python" -c 'import sys; print("python3.%d-venv" % sys.version_info.minor)')"

echo "Creating .venv with $("$python" --version)"
"$python" -m venv .venv
