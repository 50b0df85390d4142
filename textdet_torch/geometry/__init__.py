"""Boxes, outlines, their overlap, and warping."""
