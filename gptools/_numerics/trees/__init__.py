"""Compiled kernels that grow trees on dosages, for tree-based selection and for the random forests."""
