"""One run: its job, folds, provenance and folder."""
