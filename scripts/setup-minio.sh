#!/bin/sh
# Provides MinIO, the S3 server of the integration tests and benchmarks: conda-forge's build, in
# build/minio/bin, unless there is one on the PATH. setup.sh calls it.
set -eu
cd "$(dirname "$0")/.."
if [ -x build/minio/bin/minio ] || command -v minio >/dev/null; then exit 0; fi

if ! command -v micromamba >/dev/null; then
    echo "setup: MinIO is missing, and Debian has no package of it. Either put a minio program" \
        "of 2025 or later on the PATH, or install micromamba, with which this script gets" \
        "conda-forge's minio-server. Then run this again." >&2
    exit 1
fi
echo "setup: installing MinIO into build/minio" >&2
micromamba create -q -y -p "$PWD/build/minio" -c conda-forge minio-server
