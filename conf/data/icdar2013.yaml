name: icdar2013
root: ???  # Holds Challenge2_Training_Task12_Images and its siblings.
