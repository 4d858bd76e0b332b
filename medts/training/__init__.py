"""The training loop, the training methods and the augmentations."""
