"""Held-out predictions to metrics, tables and W&B."""
