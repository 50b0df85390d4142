"""The other detectors of the two papers. Only the registry reaches them, by name."""
