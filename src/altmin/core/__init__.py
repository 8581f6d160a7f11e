"""What every family shares: the loop, errors, and Gaussian conditioning with gaps."""
