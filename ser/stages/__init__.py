"""Fitted transforms between the features and the head."""
