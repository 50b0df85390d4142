name: synthetic
train_images: 300
test_images: 40
seed: 0
