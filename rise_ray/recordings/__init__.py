"""The manifest, cameras, and frames with their timing."""
