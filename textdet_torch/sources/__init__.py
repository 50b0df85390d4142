"""Pages, read lazily from images, PDF and video."""
