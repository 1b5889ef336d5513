"""The learned detector. Only `network`, `loss`, `optimiser`, `training` and `export` import PyTorch."""
