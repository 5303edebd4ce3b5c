# lm, with errors from sandwich and clubSandwich.

source("comparisons/reference/common.R")

covariances <- function(fit, groups) {
  if (is.null(groups)) {
    kinds <- setNames(nm = paste0("HC", 0:5))
    return(c(list(model = vcov(fit)), lapply(kinds, function(kind) sandwich::vcovHC(fit, kind))))
  }
  list(
    CR1 = sandwich::vcovCL(fit, cluster = groups, type = "HC1"), # G/(G-1) (n-1)/(n-p), as in Stata
    CR3 = as.matrix(clubSandwich::vcovCR(fit, cluster = groups, type = "CR3")) # no (G-1)/G factor
  )
}

# Intervals and p-values for every coefficient, and the Wald F test of the columns `tested`.
inference <- function(covariance, beta, df, tested) {
  se <- standard_errors(covariance)
  count <- length(tested)
  f <- drop(beta[tested] %*% solve(covariance[tested, tested], beta[tested])) / count
  list(
    std_error = se,
    lower = beta + qt(0.025, df) * se,
    p_value = 2 * pt(-abs(beta / se), df),
    joint = list(statistic = f, df = count, df_denominator = df, p_value = pf(f, count, df, lower.tail = FALSE))
  )
}

resampled <- function(fit, rows, groups) {
  X <- model.matrix(fit)
  y <- model.response(model.frame(fit))
  units <- split(seq_along(y), if (is.null(groups)) seq_along(y) else groups)
  t(replicate(20000, {
    drawn <- unlist(sample(units, replace = TRUE), use.names = FALSE)
    lm.wfit(X[drawn, ], y[drawn], rows$.w[drawn])$coefficients
  }))
}

reference <- function(case, joint, bootstrap = FALSE) {
  rows <- rows_of(case)
  fit <- lm(as.formula(case$formula), rows, weights = .w)
  groups <- if (!is.null(case$cluster)) rows[[case$cluster]]
  df <- if (is.null(groups)) df.residual(fit) else nlevels(groups) - 1
  tested <- which(fit$assign == match(joint, labels(terms(fit))))
  result <- c(case, list(
    n_obs = nobs(fit), parameters = location_names(fit, rows), estimate = coef(fit), sigma = sigma(fit),
    loglik = c(logLik(fit)), aic = AIC(fit), bic = BIC(fit), joint_term = joint,
    errors = lapply(covariances(fit, groups), inference, coef(fit), df, tested)
  ))
  if (is.null(groups) && is.null(case$weights)) {
    band <- function(kind) unname(predict(fit, head(rows, 3), interval = kind, level = 0.9, weights = 1))
    result$predict <- list(location = band("confidence"), prediction = band("prediction"))
  }
  if (is.null(groups) && length(tested) > 1) {
    pair <- tested[1:2]
    result$contrast <- list(
      text = paste(term_names(names(coef(fit))[pair], rows), collapse = " - "),
      estimate = sum(c(1, -1) * coef(fit)[pair]),
      std_error = sqrt(drop(c(1, -1) %*% sandwich::vcovHC(fit, "HC3")[pair, pair] %*% c(1, -1)))
    )
  }
  if (bootstrap) result$bootstrap <- bootstrap_summary(resampled(fit, rows, groups))
  result
}

freeze("least_squares", list(
  reference(case("stackloss", "STACKLOSS ~ AIRFLOW + WATERTEMP + ACIDCONC"), "ACIDCONC"),
  reference(case("engel", "foodexp ~ income"), "income", bootstrap = TRUE),
  reference(case("davis", "repwt ~ weight * sex"), "weight:sex"),
  reference(case("salaries", "salary ~ rank + discipline + yrs.since.phd + sex"), "rank"),
  reference(case("cars93", "log(Price) ~ Horsepower + I(Horsepower^2) + Type"), "Type"),
  reference(case("states", "SATM ~ percent + dollars + region", weights = "pop"), "region"),
  reference(case("orthodont", "distance ~ age + Sex", cluster = "Subject"), "Sex", bootstrap = TRUE),
  reference(case("cars93", "Price ~ Horsepower + Type", cluster = "Manufacturer"), "Type"),
  reference(case("states", "SATM ~ percent + pay", weights = "pop", cluster = "region"), "pay")
), c("sandwich", "clubSandwich"))
