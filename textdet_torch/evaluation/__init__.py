"""Scoring a detector on a test split."""
