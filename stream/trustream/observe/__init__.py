"""How well the models are doing, for operators and analysts."""
