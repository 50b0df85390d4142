"""The networks, their fast kernels and their files."""
