"""Applies people's edits to tracks, questions and sites. The review app and the pipeline share it."""
