"""Metrics for 3D tracks: CLEAR MOT, IDF1 and HOTA, with centre and heading errors.

Entry points:

- `evaluation.evaluate_tracks`: scores tracks against a Parquet file of ground truth.
- `evaluation.score_sequences`: the same, for cuboids in memory.
- `evaluation.format_track_metrics`: formats either result as a table.
- `cuboid_reader.read_cuboids`, `similarity.compute_footprint_ious` and `matching.find_maximum_weight_matching`, which
  track review also uses.
"""
