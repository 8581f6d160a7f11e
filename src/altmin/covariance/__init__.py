"""Linear covariance models, Ω(p) = Σ pₖFₖ."""
