"""The Calibration page: cameras solved from clicked points, and saved into the manifest."""
