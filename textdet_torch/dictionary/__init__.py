"""Whitening, spherical k-means and the encoder."""
