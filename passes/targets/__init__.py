"""Other runtimes, for `--for`. Each has passes that rewrite what it lacks, and a test of what it still refuses."""

from . import calls, onnx, opencv, tflite

PASSES = [*calls.PASSES, opencv.PASS, *tflite.PASSES, *onnx.PASSES]
TARGETS = [opencv.TARGET, tflite.TARGET, onnx.TARGET]
