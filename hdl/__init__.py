"""The accelerator in vendor-neutral Amaranth."""
