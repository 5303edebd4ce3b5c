# The likelihood of y = X beta + s e for every family and scale, from R's own densities.

# exp(v) N(0, 1) with v ~ N(0, omega^2), by the trapezoid rule; maximum_likelihood.R checks it with integrate.
lognormal_scale_density <- function(z, omega) {
  step <- min(0.4, 0.15 / omega)
  u <- seq(-9, 14, by = step)
  precision <- exp(-omega * u)
  drop(dnorm(outer(z, precision)) %*% (precision * dnorm(u) * step))
}

# `shape` is a list that holds the estimated and the fixed shape terms.
log_density <- function(family, z, shape) {
  switch(family,
    normal = dnorm(z, log = TRUE),
    student_t = dt(z, shape$nu, log = TRUE),
    laplace = dexp(abs(z), log = TRUE) - log(2),
    quantile = log(shape$q * (1 - shape$q)) - z * (shape$q - (z < 0)),
    lognormal_scale = log(lognormal_scale_density(z, shape$omega)),
    contaminated = log((1 - shape$epsilon) * dnorm(z) + shape$epsilon * dnorm(z, sd = shape$inflation))
  )
}

# A case as arrays. Its parameters are theta = (beta, gamma, log shapes), where log s = Z gamma.
problem_of <- function(case) {
  rows <- rows_of(case)
  ols <- lm(as.formula(case$formula), rows, weights = .w)
  X <- model.matrix(ols)
  y <- model.response(model.frame(ols))
  link <- if (!is.null(case$scale)) switch(case$scale, mean = identity, log_mean = function(mu) log(pmax(mu, 0)))
  fixed_Z <- if (is.null(link)) model.matrix(as.formula(c(case$scale, "~ 1")[1]), rows)
  Z_at <- function(mu) if (is.null(link)) fixed_Z else cbind(Intercept = 1, mean = link(mu))
  Z <- Z_at(fitted(ols))
  shapes <- setdiff(
    switch(case$family, student_t = "nu", lognormal_scale = "omega", contaminated = c("epsilon", "inflation")),
    names(case$settings)
  )
  part <- rep(c("location", "scale", "shape"), c(ncol(X), ncol(Z), length(shapes)))
  scale_terms <- if (is.null(case$scale)) "sigma" else term_names(colnames(Z), rows)

  pointwise <- function(theta) {
    mu <- drop(X %*% theta[part == "location"])
    log_s <- drop(Z_at(mu) %*% theta[part == "scale"]) - log(rows$.w) / 2
    shape <- c(case$settings, as.list(setNames(exp(theta[part == "shape"]), shapes)))
    log_density(case$family, (y - mu) / exp(log_s), shape) - log_s
  }

  # theta = origin + basis u, where u has about unit variance near the OLS fit.
  basis <- diag(length(part))
  basis[part == "location", part == "location"] <- t(chol(vcov(ols)))
  basis[part == "scale", part == "scale"] <- t(chol(solve(crossprod(Z))))
  origin <- c(coef(ols), qr.solve(Z, rep(log(sigma(ols)), length(y))), numeric(length(shapes)))

  list(
    rows = rows, X = X, y = y, Z = Z, shapes = shapes, part = part, pointwise = pointwise,
    origin = unname(origin), basis = basis,
    parameters = paste(part, c(term_names(colnames(X), rows), scale_terms, shapes), sep = "|"),
    logged = part == "shape" | (part == "scale" & is.null(case$scale)) # reported as exp(theta)
  )
}
