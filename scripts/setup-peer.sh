#!/bin/sh
# Usage: setup-peer.sh oldest|latest
#
# Installs another release of LanceDB and pylance into build/peer-NAME. With that folder first on
# PYTHONPATH, the tests use it in place of the pinned release in build/venv.
set -eu
cd "$(dirname "$0")/.."
folder=build/peer-$1
pip="build/venv/bin/pip install -q --disable-pip-version-check --target $folder"

case $1 in
oldest)
    releases="lancedb==0.40.0 pylance==13.0.0"
    [ "$(cat "$folder/installed" 2>/dev/null)" != "$releases" ] || exit 0
    echo "setup: installing $releases into $folder" >&2
    rm -rf "$folder"
    $pip --no-deps $releases
    echo "$releases" >"$folder/installed"
    ;;
latest)
    # A later release may need later dependencies, so it brings its own.
    echo "setup: installing the latest lancedb and pylance into $folder" >&2
    rm -rf "$folder"
    $pip lancedb pylance
    build/venv/bin/pip freeze --path "$folder" | grep -E '^(lancedb|pylance)==' | xargs >"$folder/installed"
    ;;
*) echo "usage: setup-peer.sh oldest|latest" >&2 && exit 2 ;;
esac
