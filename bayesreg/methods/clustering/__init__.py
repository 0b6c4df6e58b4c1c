"""Clustering among stray points."""
