"""The detectors that classify letter-sized regions."""
