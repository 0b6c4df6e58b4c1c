"""New rows beside a finished fit: judging them together, noticing drift, and taking them in."""
