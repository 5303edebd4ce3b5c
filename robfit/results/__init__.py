"""What a fit and a posterior answer."""
