"""A seeded generator of scenes with word and character boxes."""
