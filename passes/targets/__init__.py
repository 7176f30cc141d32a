"""The runtimes that may read the result. Each restrains the other passes, and has passes of its own for `--for`."""

from . import calls, onnx, opencv, tensorflow, tflite

PASSES = [*calls.PASSES, opencv.PASS, *tflite.PASSES, *onnx.PASSES]
TARGETS = [opencv.TARGET, tflite.TARGET, onnx.TARGET, tensorflow.TARGET]
