"""What a model is made of: predictors, a response and a family, joined in one likelihood."""
