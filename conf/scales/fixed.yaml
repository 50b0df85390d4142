name: fixed  # Scan the whole image at every scale.
