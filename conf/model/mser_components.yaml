name: mser_components
