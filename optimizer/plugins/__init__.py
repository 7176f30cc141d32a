"""Hooks, the rule driver, and finding the installed plugins."""
