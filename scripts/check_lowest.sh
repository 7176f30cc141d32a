#!/usr/bin/env bash
# Test on the lowest versions that pyproject.toml allows, beside the oldest TensorFlow and tf2onnx that they are for.
# Run `make demo` first, which sets up uv.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
uv=$root/.venv/bin/uv
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$root"

"$uv" venv --quiet --python 3.11 "$scratch" # these releases have no wheels for a later Python
"$uv" pip install --quiet --python "$scratch/bin/python" --resolution lowest-direct --editable '.[images]' \
  'tensorflow-cpu==2.15.0.post1' 'tf2onnx==1.16.1' 'pytest>=8.2' 'hypothesis>=6.100'
"$uv" pip list --quiet --python "$scratch/bin/python" | grep -iE '^(numpy|scipy|protobuf|ml.dtypes) '

demo=fixtures/demo
"$scratch/bin/regraft" optimize $demo/shapes.pb -o "$scratch/small" --verify --inputs $demo/inputs.npz \
  --html "$scratch/report.html" | tail -n 2
"$scratch/bin/regraft" memory "$scratch/small" --inputs $demo/inputs.npz | sed -n 1,4p
# The cases of the ops on SequenceExamples build their protos in a way that protobuf 3 lacks.
"$scratch/bin/pytest" -q -k 'not SequenceExample' tests/graph/ops/test_promotion.py tests/graph/test_old_libraries.py
