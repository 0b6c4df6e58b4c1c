"""Low-rank completion of a matrix in which some cells are wrong."""
