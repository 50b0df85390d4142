"""Many images: finding inputs, writing results, resuming, Ray."""
