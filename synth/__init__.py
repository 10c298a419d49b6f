"""From an engine to a programmed board: pins, clocks, vendor primitives and the tool flow."""
