"""The word model: a small learned head on the dictionary."""
