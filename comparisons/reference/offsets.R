# lm with offsets.

source("comparisons/reference/common.R")

# `new` holds rows to predict, which are not among the fitted ones.
reference <- function(case, new) {
  rows <- rows_of(case)
  fit <- lm(as.formula(case$formula), rows, weights = .w)
  new_frame <- model.frame(delete.response(terms(fit)), new, xlev = fit$xlevels)
  weights <- if (is.null(case$weights)) 1 else new[[case$weights]]
  band <- function(kind) unname(predict(fit, new, interval = kind, level = 0.9, weights = weights))
  parameters <- location_names(fit, rows)
  if (!attr(terms(fit), "intercept")) parameters <- sub("[T.", "[", parameters, fixed = TRUE) # there is no baseline
  c(case, list(
    n_obs = nobs(fit), parameters = I(parameters), estimate = I(coef(fit)),
    std_error = I(standard_errors(vcov(fit))), hc3 = I(standard_errors(sandwich::vcovHC(fit, "HC3"))),
    sigma = sigma(fit), loglik = c(logLik(fit)), fitted = fitted(fit), offset = c(model.offset(model.frame(fit))),
    new = as.list(new), new_offset = c(model.offset(new_frame)),
    predict = list(location = band("confidence"), prediction = band("prediction"))
  ))
}

patients <- data.frame(Treat = c("FT", "Cont", "CBT"), Prewt = c(65, 82.5, 101))
people <- data.frame(sex = c("F", "M"), weight = c(52, 95), height = c(160, 191), repht = c(163, 190))
states <- data.frame(SATV = c(400, 520), percent = c(70, 5), pay = c(40, 22), pop = c(500, 20000))

freeze("offsets", list(
  reference(case("anorexia", "Postwt ~ Prewt + Treat + offset(Prewt)"), patients),
  reference(case("anorexia", "Postwt ~ offset(Prewt)"), patients),
  reference(case("anorexia", "Postwt ~ 0 + Treat + offset(Prewt)"), patients),
  reference(case("anorexia", "log(Postwt) ~ Treat + offset(log(Prewt))"), patients),
  reference(case("anorexia", "Postwt ~ Treat + offset(Prewt > 82)"), patients),
  reference(case("davis", "weight ~ sex + offset(0.9 * repht - 90)"), people), # repht has missing values
  reference(case("davis", "repwt ~ offset(weight) + sex + offset(-height / 50)"), people),
  reference(case("states", "SATM ~ percent + offset(SATV)", weights = "pop"), states),
  reference(case("states", "SATM ~ 0 + percent + offset(SATV) + offset(sqrt(pay))", weights = "pop"), states)
), "sandwich")
