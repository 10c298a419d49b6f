"""Boards, and the flows that turn an engine into a bitstream."""
