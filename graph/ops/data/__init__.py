"""tf.data: datasets that are made of tensors, and the ops that read them."""
