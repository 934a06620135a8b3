"""The mixed model and its REML."""
