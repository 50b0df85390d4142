"""One file a format, with its reader and writer together."""
