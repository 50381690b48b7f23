"""Groups a window's masks into tracks: backbones, the MWIS, track extension, mask assignment, merging and pruning.

Entry points: `window_association.associate_masks`, `mask_assignment.assign_masks` and `backbones.find_backbones`.
"""
