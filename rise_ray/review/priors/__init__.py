"""The Priors page: lanes, markings, signals and occluders, drawn on a frame."""
