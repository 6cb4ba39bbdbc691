"""The model file, and a loaded model applied to recordings."""
