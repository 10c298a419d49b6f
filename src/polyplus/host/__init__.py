"""The computer's side of the link."""
