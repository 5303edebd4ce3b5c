# Huber's M-estimator from MASS::rlm and the MM-estimator from robustbase::lmrob, run to convergence.

source("comparisons/reference/common.R")

reference <- function(case) {
  rows <- rows_of(case)
  formula <- as.formula(case$formula)
  if (case$family == "huber") {
    fit <- MASS::rlm(formula, rows, weights = .w, acc = 1e-13, maxit = 5000)
    rest <- list(sigma = fit$s, std_error = list(model = coef(summary(fit))[, 2]))
  } else {
    control <- robustbase::lmrob.control(
      nResample = 20000, best.r.s = 20, k.max = 5000, max.it = 5000, refine.tol = 1e-10, rel.tol = 1e-11
    )
    fit <- robustbase::lmrob(formula, rows, weights = .w, control = control)
    rest <- list(sigma = fit$scale, std_error = list(HC0 = standard_errors(vcov(fit))))
  }
  stopifnot(fit$converged)
  c(case, list(parameters = location_names(fit, rows), estimate = coef(fit)), rest)
}

cases <- function(family) {
  list(
    case("stars", "log.light ~ log.Te", family),
    case("phones", "calls ~ year", family),
    case("stackloss", "STACKLOSS ~ AIRFLOW + WATERTEMP + ACIDCONC", family),
    case("engel", "foodexp ~ income", family),
    case("davis", "repwt ~ weight + sex", family),
    case("salaries", "salary ~ rank + discipline + yrs.since.phd + yrs.service + sex", family),
    case("cars93", "Price ~ Horsepower + Type", family),
    case("states", "SATM ~ percent + dollars", family, weights = "pop")
  )
}

freeze("m_estimators", lapply(c(cases("huber"), cases("mm")), reference), c("MASS", "robustbase"))
