"""Instance masks from pictures: SAM3, or an open detector with SAM 2.1, on upright views."""
