"""Layers that the baselines have in common. Token tensors are [batch, tokens, width] unless stated otherwise."""
