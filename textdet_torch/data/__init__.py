"""Annotated images, and the training examples cut from them."""
