"""Pixel precision-recall and the box protocols."""
