"""What a user can ask for: RewriterConfig, options and arguments."""
