# Satterthwaite's degrees of freedom from clubSandwich, and Newey and West's errors from sandwich.

source("comparisons/reference/common.R")

reference <- function(case) {
  rows <- rows_of(case)
  fit <- lm(as.formula(case$formula), rows)
  # Weights are precisions, so the errors are those of the regression of the rescaled rows.
  X <- sqrt(rows$.w) * model.matrix(fit)
  y <- sqrt(rows$.w) * model.response(model.frame(fit))
  rescaled <- lm(y ~ 0 + X)
  groups <- if (is.null(case$cluster)) seq_along(y) else rows[[case$cluster]]
  tests <- clubSandwich::coef_test(rescaled, vcov = "CR2", cluster = groups, test = "Satterthwaite")
  result <- c(case, list(
    parameters = location_names(fit, rows), std_error = tests$SE, df = tests$df_Satt, p_value = tests$p_Satt
  ))
  if (ncol(X) > 2 && !grepl("region", case$formula)) {
    result$joint <- as.list(clubSandwich::Wald_test(
      rescaled, clubSandwich::constrain_zero(2:3), vcov = "CR2", cluster = groups, test = "HTZ"
    ))[c("Fstat", "df_denom", "p_val")]
  }
  if (is.null(case$cluster)) {
    at_lag <- function(lag) unname(standard_errors(sandwich::NeweyWest(rescaled, lag = lag)))
    result$by_lag <- lapply(0:12, at_lag)
  }
  result
}

freeze("sandwiches", list(
  reference(case("phones", "calls ~ year")),
  reference(case("stackloss", "STACKLOSS ~ AIRFLOW + WATERTEMP + ACIDCONC")),
  reference(case("salaries", "salary ~ rank + discipline + yrs.since.phd")),
  reference(case("states", "SATM ~ percent + dollars", weights = "pop")),
  reference(case("orthodont", "distance ~ age + Sex", cluster = "Subject")),
  reference(case("cars93", "Price ~ Horsepower + Type", cluster = "Manufacturer")),
  reference(case("states", "SATM ~ percent + pay", weights = "pop", cluster = "region")),
  reference(case("states", "SATM ~ percent + pay + region", cluster = "region"))
), c("sandwich", "clubSandwich"))
