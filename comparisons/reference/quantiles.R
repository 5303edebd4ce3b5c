# quantreg::rq. Precision weights w give row i the scale s/sqrt(w), so rq gets sqrt(w).

source("comparisons/reference/common.R")
suppressMessages(library(quantreg))

# The value, or NULL if it rests on a linear programme with several solutions, where solvers may differ.
if_unique <- function(value) {
  unique <- TRUE
  withCallingHandlers(value, warning = function(w) {
    if (grepl("nonunique", conditionMessage(w))) unique <<- FALSE
    invokeRestart("muffleWarning")
  })
  if (unique) value
}

# One kind of standard error, or NULL if R's own answer changes with the order of the rows, as tied residuals allow.
settled_errors <- function(kind, X, y, q) {
  in_order <- function(order) unname(coef(summary(rq(y[order] ~ 0 + X[order, ], q), se = kind))[, 2])
  errors <- if_unique(in_order(seq_along(y)))
  shuffled <- suppressWarnings(replicate(200, in_order(sample(length(y)))))
  if (!is.null(errors) && max(abs(shuffled / errors - 1)) < 1e-7) errors
}

reference <- function(case, bootstrap = FALSE) {
  rows <- rows_of(case)
  q <- if (case$family == "laplace") 0.5 else case$settings$q
  solve_rq <- function() rq(as.formula(case$formula), q, rows, weights = sqrt(.w))
  fit <- suppressWarnings(solve_rq())
  X <- model.matrix(terms(fit), rows) * sqrt(rows$.w)
  y <- model.response(model.frame(terms(fit), rows)) * sqrt(rows$.w)
  residual <- drop(y - X %*% coef(fit))
  loss <- sum(residual * (q - (residual < 0)))
  n <- length(y)
  result <- c(case, list(
    parameters = location_names(fit, rows), check_loss = loss,
    loglik = n * (log(q * (1 - q)) - 1 - log(loss / n)) + sum(log(rows$.w)) / 2
  ))
  if (!is.null(if_unique(solve_rq()))) {
    result$estimate <- coef(fit)
    kinds <- c(model = "iid", nid = "nid", kernel = "ker")
    result$std_error <- Filter(Negate(is.null), lapply(kinds, settled_errors, X, y, q))
  }
  if (bootstrap) result$bootstrap <- bootstrap_summary(boot.rq(X, y, q, R = 20000, bsmethod = "xy")$B)
  result
}

at <- function(q, data, formula, weights = NULL) case(data, formula, "quantile", list(q = q), weights = weights)
stackloss <- "STACKLOSS ~ AIRFLOW + WATERTEMP + ACIDCONC"
salaries <- "salary ~ rank + discipline + yrs.since.phd + sex"

freeze("quantiles", list(
  reference(case("engel", "foodexp ~ income", "laplace"), bootstrap = TRUE),
  reference(case("stackloss", stackloss, "laplace")),
  reference(case("phones", "calls ~ year", "laplace")),
  reference(case("stars", "log.light ~ log.Te", "laplace")),
  reference(case("davis", "repwt ~ weight", "laplace")),
  reference(case("salaries", salaries, "laplace")),
  reference(case("orthodont", "distance ~ age + Sex", "laplace")),
  reference(case("states", "SATM ~ percent + dollars", "laplace", weights = "pop")),
  reference(at(0.1, "engel", "foodexp ~ income")),
  reference(at(0.5, "engel", "foodexp ~ income")),
  reference(at(0.9, "engel", "foodexp ~ income")),
  reference(at(0.25, "cars93", "Price ~ Horsepower + Weight"), bootstrap = TRUE),
  reference(at(0.75, "cars93", "Price ~ Horsepower + Type")),
  reference(at(0.8, "salaries", salaries)),
  reference(at(0.7, "states", "SATM ~ percent + dollars", weights = "pop"))
), "quantreg")
