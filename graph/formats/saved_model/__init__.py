"""SavedModels and MetaGraphs."""
