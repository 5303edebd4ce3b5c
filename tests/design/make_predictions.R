# Writes lm's coefficients and predictions for formulas of every kind. Run it from this folder.
library(splines)
set.seed(1)
e <- data.frame(
  y = round(rnorm(40, 10), 2), x = round(runif(40, 1, 9), 2), dose.mg = sample(20, 40, TRUE),
  g = sample(rep(c("a", "B", "c"), length.out = 40)), k = rep(c(4, 6, 10, 4), 10), flag = runif(40) < 0.5
)
write.csv(e, "from_r/formula_data.csv")
new <- transform(e[1:4, ], x = c(0.5, 3, 6, 11))
formulas <- c(
  "y ~ .", "y ~ . - k - 1", "y ~ x * g", "y ~ g / x", "y ~ x %in% g", "y ~ 0 + g", "y ~ 0 + flag + x",
  "y ~ x:flag", "y ~ (x + g + flag)^2", "y ~ x * factor(k)", "y ~ x + I(dose.mg^2) + I(-x^2 / 3)",
  "log(y) ~ log10(x) + sqrt(dose.mg) + log(k, 2)", "y / k ~ exp(x / 10)", "y ~ poly(x, 3)",
  "y ~ poly(x, degree = 2, raw = TRUE):g", "y ~ scale(x) + scale(k, scale = FALSE)", "y ~ bs(x, df = 5)",
  "y ~ bs(x, knots = c(3, 6), degree = 2)", "y ~ ns(x, 3)", "y ~ ns(x, df = 1)", "y ~ splines::ns(x, knots = 4)",
  "y ~ I(x > 4 & !flag) + I(g == 'a' | k %in% c(6, 10))", "y ~ ifelse(x > 4, x - 4, 0) + pmin(dose.mg, 9)",
  "y ~ relevel(factor(g), ref = 'c')", "y ~ factor(k, levels = c(10, 4, 6))",
  "y ~ I(dose.mg %% 3) + sin(2 * pi * x / 7)", "y ~ as.numeric(flag) * x - x"
)
e$g <- factor(e$g, levels = c("a", "B", "c")) # as an English locale sorts them
numbers <- function(values) paste(signif(values, 12), collapse = " ")
fits <- lapply(formulas, function(formula) {
  fit <- lm(as.formula(formula), e)
  data.frame(formula, coefficients = numbers(coef(fit)), predictions = numbers(suppressWarnings(predict(fit, new))))
})
write.csv(do.call(rbind, fits), "from_r/formula_fits.csv", row.names = FALSE)
