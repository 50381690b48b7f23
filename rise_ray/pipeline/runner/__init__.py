"""Runs stages' tasks. No other package writes completion markers.

`stage_runner.StageRunner` works on the driver, `task_runner.TaskRunner` on each worker, and `cleanup` deletes outputs.
"""
