"""Learning algorithms: tensors in, tensors out, on any device."""
