"""The functions that workers run. A stage imports its module in `create_worker`, so planning never loads it."""
