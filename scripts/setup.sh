#!/bin/sh
# Usage: setup.sh [build|demo|test|integration|node|lint|fuzz|bench]...
#
# Installs what those targets lack (all of them by default): system packages with apt-get, and
# pinned Python packages into build/venv. Without apt-get it leaves the system packages to you, as
# it does when UPWELL_NO_APT is set.
set -eu
cd "$(dirname "$0")/.."

# "a|b" is satisfied by either, and installs the first that this release offers.
build="gcc libc6-dev binutils cmake ninja-build pkgconf|pkg-config protobuf-c-compiler
    libprotobuf-c-dev libzstd-dev liblz4-dev libxxhash-dev libutf8proc-dev libpcre2-dev uuid-dev
    libjansson-dev libroaring-dev libstemmer-dev zlib1g-dev libicu-dev libexpat1-dev libinih-dev
    libcurl4-openssl-dev|libcurl4-gnutls-dev libmicrohttpd-dev nettle-dev
    tzdata libglib2.0-0t64|libglib2.0-0"
demo="$build python3 python3-dev python3-venv ca-certificates dataset-fashion-mnist wordnet-base"
test="$demo libcmocka-dev g++ git openssl"
if [ "$(uname -m)" = x86_64 ]; then
    test="$test gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user libsimde-dev"
fi
# Findings differ between LLVM's releases, so the linters are version 14 where that is offered.
lint="$build python3 python3-dev python3-venv ca-certificates libcmocka-dev libsimde-dev
    clang-format-14|clang-format clang-tidy-14|clang-tidy libclang-rt-14-dev|libclang-rt-dev|clang"
fuzz="$build libcmocka-dev clang libclang-rt-dev|libclang-rt-14-dev|libclang-common-14-dev"
node="$build python3 python3-venv ca-certificates git ccache"
integration="$test openssl iproute2 util-linux"
bench="$demo g++ dict-gcide librocksdb-dev libsqlite3-0"

say() { echo "setup: $*" >&2; }

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Prints the entries of which no alternative is installed.
missing_packages() {
    dpkg-query -W -f '${db:Status-Status} ${Package}\n' | awk -v wanted="$(echo $1)" '
        $1 == "installed" { have[$2] = 1 }
        END {
            for (i = split(wanted, entries, " "); i > 0; i--) {
                found = seen[entries[i]]++
                for (j = split(entries[i], names, "|"); j > 0; j--) found += (names[j] in have)
                if (!found) print entries[i]
            }
        }' | sort
}

first_offered() {
    for name in $(echo "$1" | tr '|' ' '); do
        if LC_ALL=C apt-cache policy "$name" | grep -q 'Candidate: [0-9]'; then break; fi
    done
    echo "$name"
}

install_system_packages() {
    if [ -n "${UPWELL_NO_APT:-}" ] || ! command -v apt-get >/dev/null; then return; fi
    missing=$(missing_packages "$1")
    [ -n "$missing" ] || return 0
    say "installing with apt-get:" $missing
    as_root apt-get update -qq || say "apt-get update failed; trying the lists at hand"
    names=
    for entry in $missing; do names="$names $(first_offered "$entry")"; done
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends $names >/dev/null
}

# The benchmarks' large sets come from `apt-get download`. Images often ship without its lists.
provide_package_lists() {
    if [ -n "${UPWELL_NO_APT:-}" ] || ! command -v apt-get >/dev/null; then return; fi
    [ ! -f build/bench-data/entries.npy ] || [ ! -f build/bench-data/sift.npy ] || return 0
    as_root apt-get update -qq || say "apt-get update failed; trying the lists at hand"
}

make_environment() {
    [ ! -x build/venv/bin/pip ] || return 0
    for python in python3 python3.14 python3.13 python3.12 python3.11; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            "$python" -m venv --clear build/venv
            return
        fi
    done
    say "this target needs Python 3.11 or later, with its venv module"
    exit 1
}

install_python_packages() {
    requirements=scripts/requirements/$1.txt
    [ -f "$requirements" ] || return 0
    make_environment
    stamp=build/venv/installed-$1
    wanted=$(cat scripts/requirements/*.txt | cksum)
    [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ] || return 0
    say "installing $requirements into build/venv"
    build/venv/bin/pip install -q --disable-pip-version-check -r "$requirements"
    echo "$wanted" >"$stamp"
}

[ $# -gt 0 ] || set -- build demo test integration node lint fuzz bench
packages=
for target; do
    case $target in
    build | demo | test | integration | node | lint | fuzz | bench) eval "packages=\"\$packages \$$target\"" ;;
    *) say "no target is called $target; choose from build demo test integration node lint fuzz bench" && exit 2 ;;
    esac
done
install_system_packages "$packages"
case " $* " in *" bench "*) provide_package_lists ;; esac
for target; do install_python_packages "$target"; done
case " $* " in *" node "*) sh scripts/setup-node.sh ;; esac
case " $* " in
*" integration "*) sh scripts/setup-minio.sh ;;
*" bench "*) sh scripts/setup-minio.sh || say "the benchmarks will leave out S3" ;;
esac
