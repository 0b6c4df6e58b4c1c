"""Reweighting, hyperparameters, the choice of a model, and the solvers of the slides' methods."""
