"""Metrics for model responses, and the benchmark that is built from them.

Entry points:

- `evaluation.score_files`, `evaluation.score_predictions`: score one set of predictions, in pure Python.
- `baselines.score_baselines`: score the baselines that models are compared with.
- `constant_velocity.predict_constant_velocity`: the answers of the constant-velocity baseline.
- `benchmark.compute_benchmark`: confidence intervals, breakdowns and paired differences.

`choice`, `boxes`, `lines`, `future_boxes` and `interactions` each implement the metrics of one answer format.
"""
