name: mser  # Scan only the sizes and places that look promising.
