"""Reduces a window's masks to silhouette planes and voxel signatures.

Entry points: `window_features.FeatureExtractor`, and `voxel_bounds.check_voxel_count` for input validation.
This file imports nothing, so that `voxel_bounds` loads without Numba.
"""
