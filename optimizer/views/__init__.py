"""Output for the terminal and the browser."""
