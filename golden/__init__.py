"""The operators, the layers and the bit-exact integer model, in PyTorch."""
