"""Devices, workers, pyramids and tiles."""
