"""What every family shares: the input gate, parameter checks, the estimator base and pickling."""
