"""One planning module for each stage. They import nothing heavy: worker code is in `pipeline.tasks`."""
