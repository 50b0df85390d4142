"""The sliding-window models and their scales."""
