"""Errors, files, parallel work and progress."""
