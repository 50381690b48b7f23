"""Metrics for question answering and for 3D tracking.

- `answers`: scores model responses, and builds the benchmark with its baselines and confidence intervals.
- `tracks`: scores 3D tracks against ground truth.
- `table_format.format_table`: the plain-text tables that both print.

No `__init__.py` here imports anything, so that `rise score --questions` starts without NumPy.
"""
