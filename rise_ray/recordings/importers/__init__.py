"""Calibration files of other tools and datasets, each read as its publisher reads it."""
