"""The browser app, in which people review tracks and questions, draw priors and calibrate cameras."""
