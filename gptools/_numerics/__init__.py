"""Compiled kernels and LAPACK: arrays in, arrays out."""
