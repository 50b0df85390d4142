"""Turns a PyTorch module into a CPU kernel."""
