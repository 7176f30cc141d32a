"""What `regraft.testing` is built on."""
