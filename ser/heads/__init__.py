"""Fitted classifiers."""
