"""Executors, which run functions in this process or on Ray. No other package imports Ray."""
