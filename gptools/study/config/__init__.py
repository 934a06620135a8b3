"""The study file, its recipes, and the layout of the output folder."""
