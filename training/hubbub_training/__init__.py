"""Makes and measures models. Measuring needs no PyTorch."""
