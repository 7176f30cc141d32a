import os

# Set before anything imports TensorFlow. oneDNN would change its rounding and its error checks.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
