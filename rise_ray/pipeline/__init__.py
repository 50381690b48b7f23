"""Plans and runs the stages.

`stage.Stage` is the interface, `stage_list.STAGES` the pipeline, and `session.run_stages` the entry point that `api`
calls. `status`, `pilot` and `publication` inspect the same stages without running them.
"""
