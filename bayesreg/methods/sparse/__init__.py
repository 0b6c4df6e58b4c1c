"""Choosing the variables of a linear model."""
