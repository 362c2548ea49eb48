"""Fitting with held-out rows: folds, early stopping, calibration and cut-offs."""
