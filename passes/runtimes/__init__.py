"""Other runtimes, for `--for`. Each has a final pass that rewrites what it lacks, and a test of what it still refuses."""

from . import opencv, tflite

PASSES = [opencv.PASS, tflite.PASS]
TARGETS = [opencv.TARGET, tflite.TARGET]
