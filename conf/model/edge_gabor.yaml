name: edge_gabor
