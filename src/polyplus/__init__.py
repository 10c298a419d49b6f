"""Turn a PyTorch network into a multiplier-free accelerator."""
