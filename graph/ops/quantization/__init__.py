"""Quantized ops and fake quantization."""
