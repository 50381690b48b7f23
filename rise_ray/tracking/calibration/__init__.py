"""Refines camera poses, time offsets, the ground surface and occluder masks from the observed traffic.

Entry points: `extrinsic_refinement.select_calibration_windows` and `extrinsic_refinement.refine_rig`.
"""
