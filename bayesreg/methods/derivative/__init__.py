"""Choosing the inputs of a nonlinear model, by a penalty on its derivatives."""
