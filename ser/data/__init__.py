"""Corpora, folders and manifests to one table of clips; protocols; the DataModule."""
