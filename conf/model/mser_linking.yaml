name: mser_linking
