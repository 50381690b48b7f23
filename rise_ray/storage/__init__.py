"""Local and S3 paths, the run folder and completion markers."""
