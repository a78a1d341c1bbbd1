#!/bin/sh
# The tests of the Rust crates, the Python package and the manual, with all that they need.
set -eu
cd "$(dirname "$0")"

# The installs below mostly wait for the network, so this starts beside them.
cargo test --release --workspace --no-run --quiet &
build=$!

# Video files, the report in a browser, a GPU in software, and injected faults.
packages="ffmpeg chromium libvulkan1 mesa-vulkan-drivers strace python3-venv"
if ! command -v apt-get >/dev/null; then
    echo "The tests need your system's equivalents of: $packages" >&2
elif [ "$(dpkg-query -W -f '${db:Status-Status}\n' $packages 2>&1 | sort -u)" != installed ]; then
    [ "$(id -u)" = 0 ] && as_root= || as_root=sudo
    $as_root apt-get update -qq
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $packages
fi
python3 -m venv .venv
PATH="$PWD/.venv/bin:$PATH"
pip install --quiet --disable-pip-version-check -r .ci/requirements.txt

wait "$build"
cargo test --release --workspace
pip install --quiet --disable-pip-version-check --no-build-isolation --no-deps --force-reinstall .
pytest --quiet
