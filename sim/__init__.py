"""Simulation: the cocotb check and the virtual board."""
