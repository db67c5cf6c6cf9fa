"""The `paper` recipe: one global network."""
