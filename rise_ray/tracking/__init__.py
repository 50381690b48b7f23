"""Converts instance masks to metric 3D tracks. Needs no Ray, and needs torch only on a GPU.

`recording.track_recording` runs all stages in one process. Their entry points, in order, are:

1. `calibration.extrinsic_refinement.refine_rig`, once per recording.
2. `features.window_features.FeatureExtractor`, per window.
3. `window.solve_window`, per window, which uses `association` and `fitting`.
4. `stitching.track_stitching.stitch_windows`, once per recording.

`tracks_2d.build_2d_tracks` handles uncalibrated cameras. Planning code imports this package, `settings` and
`features.voxel_bounds`, so these must not load Numba, SciPy or OpenCV.

Terms used throughout:

- A *step* is a frame, or every few frames after subsampling. A *sample* is a frame whose signatures are read.
- A *local id* is a mask id, which identifies a road user in one view only.
- An *edge* is one of the 16 supporting lines of a mask's convex hull.
- A *pose* is x and y in metres and yaw in radians, in the local frame of `local_frame.LocalRig`.
"""

VERSION = 2
"""Part of the cache key. Increment it whenever the same masks would give different tracks."""
