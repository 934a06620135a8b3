"""Genotypes as laboratories deliver them. One module a platform."""
