"""Fused forms of the linear model."""
