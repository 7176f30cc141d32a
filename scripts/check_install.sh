#!/usr/bin/env bash
# Install the committed project as a stranger would, without TensorFlow: from a git URL, then from a wheel with the
# example plugin beside it. Run `make demo` first, which sets up uv.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
uv=$root/.venv/bin/uv
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

install() { "$uv" pip install --quiet --python "$1/bin/python" --constraints "$root/requirements.lock" "${@:2}"; }
check() {
  if "$1/bin/python" -c 'import tensorflow' 2>/dev/null; then echo "$1 has TensorFlow" >&2; exit 1; fi
  "$1/bin/regraft" optimize "$root/fixtures/demo/shapes.pb" -o "$1.pb" --verify --html "$1.html" | tail -n 2
}

git clone --quiet "$root" source
for environment in from-git from-wheel; do "$uv" venv --quiet --python "$root/.venv/bin/python" "$environment"; done
install from-git "git+file://$scratch/source"
check from-git
"$uv" build --quiet --wheel --python "$root/.venv/bin/python" --out-dir wheels source
install from-wheel wheels/*.whl source/fixtures/example_plugin pytest
check from-wheel
from-wheel/bin/regraft passes | grep lower_relu6
(cd source/fixtures/example_plugin && "$scratch/from-wheel/bin/pytest" -q -p no:cacheprovider)
