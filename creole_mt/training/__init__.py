"""Training a model, from scratch or from a parent. `trainer.py` is the place to start reading."""
