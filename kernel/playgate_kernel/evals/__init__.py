"""Running cases against a model."""
