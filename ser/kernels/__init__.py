"""Fused CPU versions of the operations that torch runs slowly."""
