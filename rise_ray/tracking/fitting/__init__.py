"""Fits a 3D shape and a trajectory to a track's silhouettes.

Entry points: `gauss_newton.fit_track`, `silhouette_loss.compute_silhouette_score`, `heading.resolve_headings`,
`confidence.compute_confidence`, and the size priors in `shape_model.SHAPE_PRIORS`.
"""
