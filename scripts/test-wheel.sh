#!/bin/sh
# Installs the committed Python package into clean environments outside the checkout, first from its
# git URL and then as a self-contained wheel, and runs the examples of the docs in each. The wheel is
# the one that pip built for the first, so the engine is compiled once. It is left in build/wheels.
set -eu
cd "$(dirname "$0")/.."
root=$PWD
PATH=$root/build/venv/bin:$PATH
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
url=git+file://$root@$(git rev-parse HEAD)
cd "$scratch"
unset PYTHONPATH PIP_NO_CACHE_DIR
export PIP_DISABLE_PIP_VERSION_CHECK=1

# install_and_run ENVIRONMENT ARGUMENTS FOR PIP...
install_and_run() {
    name=$1
    shift
    python -m venv --without-pip "$name"
    python -m pip --python "$name/bin/python" install -q --no-compile --cache-dir cache "$@"
    "$name/bin/python" "$root/tests/python/doc_examples.py" "$root/docs/python.md"
}

# The name of the file that a library's usual name links to.
full_name() {
    link=$(/sbin/ldconfig -p | awk -v name="$1" '$1 == name { print $NF; exit }')
    basename "$(readlink -f "$link")"
}

install_and_run from-git "$url"

rm -rf "$root/build/wheels"
# The engine loads GLib on demand, so auditwheel cannot see it, and would expect every system to have
# it under its usual name. Linked by its full file name, it is copied in like any other library.
python -m zipfile -e "$(find cache -name 'upwell-*.whl')" unpacked
patchelf --add-needed "$(full_name libglib-2.0.so.0)" unpacked/upwell/_native*.so
# It expects every system to have expat and zlib too.
for name in libexpat.so.1 libz.so.1; do
    patchelf --replace-needed $name "$(full_name $name)" unpacked/upwell/_native*.so
done
wheel=$scratch/$(basename "$(find cache -name 'upwell-*.whl')")
(cd unpacked && python -m zipfile -c "$wheel" ./*)
auditwheel repair -w "$root/build/wheels" "$wheel" 2>repair.log ||
    { cat repair.log >&2 && exit 1; }
install_and_run from-wheel "$root"/build/wheels/upwell-*.whl

package=$(echo from-wheel/lib/python*/site-packages/upwell)
test -f "$package/py.typed"
ldd "$package"/_native*.so | grep -q 'upwell\.libs/libglib'
if ldd "$package"/_native*.so | grep '=>' | grep -Ev 'upwell\.libs|lib(c|m|pthread)\.so'; then
    echo "test-wheel: the wheel needs the system libraries above" >&2
    exit 1
fi
echo "test-wheel: $(ls "$root/build/wheels") works"
