"""What fits and posteriors share: starts, the climber, collapse and covariances."""
