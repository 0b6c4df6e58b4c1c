"""The generative model of a reading: the scale of y, how it was recorded, and the ways in which it goes wrong."""
