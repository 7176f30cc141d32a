"""What a model says about its graph: signatures, the saver, collections and initializers."""
