"""Which sizes and places of an image are scanned."""
