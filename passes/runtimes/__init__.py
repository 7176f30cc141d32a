"""Other runtimes, for `--for`. Each has passes that rewrite what it lacks, and a test of what it still refuses."""

from . import onnx, opencv, tflite

PASSES = [opencv.PASS, *tflite.PASSES, *onnx.PASSES]
TARGETS = [opencv.TARGET, tflite.TARGET, onnx.TARGET]
