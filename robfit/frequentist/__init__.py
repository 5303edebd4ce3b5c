"""Point estimates and their covariances."""
