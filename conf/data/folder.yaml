name: folder
root: ???
format: null  # Needed only if the folder holds several.
test_share: 0.2  # Used only if the folder has no split of its own.
seed: 0
