"""Fast forms of the networks. Each is tested against the plain module that it stands for."""
