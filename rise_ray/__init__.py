"""Roadside video to metric 3D tracks, a question dataset, tuned vision-language models and a benchmark."""
