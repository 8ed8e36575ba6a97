"""Makes and measures models. Only `network`, `fit`, `export` and `recipe` need PyTorch."""
