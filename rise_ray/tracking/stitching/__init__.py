"""Joins the tracks of consecutive windows into tracks of the whole recording.

Entry point: `track_stitching.stitch_windows`.
"""
