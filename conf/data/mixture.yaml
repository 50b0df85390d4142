name: mixture
root: ???  # Holds icdar2003, icdar2013, born-digital and backgrounds.
