"""Corrections to tracks. The review app and the pipeline apply them with the same code."""
