"""Metrics, calibration, significance tests and cross-validation splits."""
