"""The reweighting loop and, for the regression, learning its parameters and choosing its model."""
