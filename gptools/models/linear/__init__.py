"""Models of marker effects."""
