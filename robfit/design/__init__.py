"""From a formula and a frame to the arrays that every estimator works on."""
