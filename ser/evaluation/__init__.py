"""Held-out predictions to scores, intervals, tests and calibration."""
