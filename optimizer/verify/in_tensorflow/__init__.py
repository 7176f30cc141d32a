"""`regraft compare`: two models in real TensorFlow, each in fresh processes."""
