"""The measurements behind the docs."""
