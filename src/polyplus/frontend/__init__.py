"""From an ordinary PyTorch model to a `Network`.

`trace` exports the model and `interpret` turns its operations into float stages, each shaped like
one of the engine's layers. `plan` calibrates the stages and rounds them, and `quantize` and
`convert` are the two ways in.
"""
