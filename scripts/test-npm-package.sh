#!/bin/sh
# Installs the package outside the checkout, from an `npm pack` tarball and from a local git URL,
# and runs the TypeScript example against each.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset UPWELL_ADDON NODE_PATH
export npm_config_loglevel=error npm_config_audit=false npm_config_fund=false
# Both installs build at one path, so the second finds the first's objects.
export CMAKE_C_COMPILER_LAUNCHER=ccache CCACHE_DIR="$work/ccache"

check() {
    rm -rf "$work/app" && mkdir "$work/app" && cd "$work/app"
    echo '{ "private": true }' >package.json
    npm install "$1" @types/node@20.17.10
    cp "$root/examples/fresh-search.mts" .
    "$root/node_modules/.bin/tsc" --strict --skipLibCheck --module node16 fresh-search.mts
    node fresh-search.mjs >found
    printf '1 red running shoes 18\n3 red wool hat 15\n' | diff - found
    node -e 'require("upwell").connect("memory://").then((db) => db.createTable("t", [{ id: 1 }]))'
    echo "npm package: works from $1"
}

cd "$root"
npm pack --pack-destination "$work" >/dev/null
check "$work"/upwell-*.tgz

echo "npm package: a missing library must be named"
if PKG_CONFIG_LIBDIR=/nonexistent npm rebuild upwell >log 2>&1; then exit 1; fi
tr -s '\n ' ' ' <log | sed 's/npm \(error\|ERR!\) //g' | grep -q 'apt-get install libprotobuf-c-dev'

# A repository of the working tree, so that uncommitted changes are tested too.
git init -q "$work/repository"
git -C "$work/repository" --work-tree="$root" add -A
git -C "$work/repository" -c user.name=test -c user.email=test@example.com commit -q -m Snapshot
check "git+file://$work/repository"
