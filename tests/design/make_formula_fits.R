# Writes what R makes of aliased designs, of its functions for factors and splines, and of text to sort.
# Run it from this folder.
library(splines)
icuSetCollate(locale = "en_US")
set.seed(2)
n <- 48
d <- data.frame(
  y = round(rnorm(n, 10), 2), x = round(runif(n, 1, 9), 2), a = rep(c("p", "q", "r"), each = 16),
  b = rep(c("u", "v", "w"), 16), k = rep(c(0, 1, 2, 2), 12), Subject = rep(sprintf("s%02d", 1:12), each = 4),
  Sex = rep(c("F", "M"), each = 24), age = rep(c(8, 10, 12, 14), 12), year = 1980 + sample(0:39, n, TRUE)
)
d$last <- ifelse(d$a == "r" & d$b == "w", "u", d$b) # the last cell of a by b is empty
d$first <- ifelse(d$a == "p" & d$b == "u", "v", d$b) # the baseline cell is empty
d$size <- rep(round(runif(12, 1, 5), 1), each = 4) # constant within a subject
d$dose <- ifelse(d$a == "q", 2, d$x) # constant within one level
d$old <- as.numeric(d$age > 10)
d$treated <- d$old * (d$x > 5)
d$gap <- replace(d$y, d$k == 0, NA) # every row of the first level of k is incomplete
day <- as.Date("2021-01-02") + 31 * (1:n %% 11) + 1:n %% 3
d$iso <- format(day)
d$dmy <- format(day, "%d/%m/%Y")
d$stamp <- as.numeric(format(day, "%Y%m%d"))
write.csv(d, "from_r/r_data.csv", row.names = FALSE)

formulas <- c(
  "y ~ a * last", "y ~ a * first", "y ~ 0 + a * first", "y ~ age * Sex + Subject", "y ~ Subject + Sex",
  "y ~ a / Subject", "y ~ size + Subject", "y ~ a * dose", "y ~ old * treated", "y ~ x * a * last",
  "y ~ Subject * b + Sex * b", "y ~ poly(x, 2) * Sex + a * first", "y ~ Subject * b * Sex", "y ~ poly(year, 4)",
  "y ~ relevel(factor(k), ref = 2)", "y ~ relevel(factor(k), ref = '2')", "y ~ relevel(factor(a), 3)",
  "gap ~ relevel(factor(k), ref = 3)", "y ~ relevel(factor(k, levels = c(5, 2, 1, 0)), 3)",
  "y ~ factor(a, labels = c('z', 'm', 'b'))", "y ~ factor(k, 2:0, c('hi', 'lo', 'lo'))", "y ~ factor(k, labels = 'L')",
  "gap ~ factor(k, labels = c('none', 'one', 'two'))", "y ~ factor(k, levels = -1:2, labels = c(9, 8, 7, 6))",
  "y ~ interaction(a, b)", "y ~ interaction(a, last, drop = TRUE)", "y ~ interaction(Sex, k, sep = '_', lex.order = TRUE)",
  "y ~ interaction(Sex, x > 5, old)", "y ~ droplevels(factor(a))",
  "y ~ cut(x, 3)", "y ~ cut(x, c(0, 3, 6.5, Inf))", "y ~ cut(age, c(8, 10, 14), include.lowest = TRUE)",
  "y ~ cut(age, c(8, 12, 14), right = FALSE, include.lowest = TRUE)", "y ~ cut(year, seq(1970, 2030, by = 20))",
  "y ~ cut(x, quantile(x), include.lowest = TRUE, labels = c('a', 'b', 'c', 'd'))",
  "y ~ ns(x, df = 3, Boundary.knots = c(2, 8))", "y ~ ns(x, knots = c(4, 6), Boundary.knots = c(0, 12))",
  "y ~ 0 + ns(x, 4, intercept = TRUE)", "y ~ 0 + ns(x, 2)", "y ~ ns(x, knots = quantile(x, c(0.2, 0.7)), Bound = range(x))",
  "y ~ bs(x, df = 5, Boundary.knots = c(0, 10))", "y ~ bs(x, knots = 4:5, deg = 2, Boundary.knots = c(2, 8))",
  "y ~ 0 + bs(x, df = 5, intercept = TRUE)", "y ~ bs(x, NULL, seq(3, 7, length.out = 3), 1)",
  "y ~ as.Date(iso)", "y ~ as.Date(dmy, format = '%d/%m/%Y')", "y ~ as.numeric(as.Date(dmy, '%d/%m/%Y'))",
  "y ~ I(as.Date(iso) - as.Date('2021-03-01'))", "y ~ I(as.Date(iso) > as.Date('1 June 2021', '%d %B %Y'))",
  "y ~ as.Date(as.character(stamp), '%Y%m%d')", "y ~ as.Date(age, origin = '2020-01-01')", "y ~ as.Date(iso, '%F')"
)
numbers <- function(values) paste(signif(values, 12), collapse = " ")
fits <- lapply(formulas, function(formula) {
  fit <- suppressWarnings(lm(as.formula(formula), d))
  kept <- na.omit(coef(fit))
  levels <- if (length(fit$xlevels) == 1) paste(fit$xlevels[[1]], collapse = "|") else ""
  data.frame(formula, levels, coefficients = numbers(kept), fitted = numbers(head(fitted(fit), 40)[c(TRUE, FALSE, FALSE)]))
})
write.csv(do.call(rbind, fits), "from_r/r_fits.csv", row.names = FALSE)

print(anova(lm(y ~ a + last, d), lm(y ~ a * last, d)), digits = 10)
print(predict(lm(y ~ a * dose, d), data.frame(a = c("q", "r"), dose = c(2, 20))), digits = 10)
print(tapply(d$y, list(d$a, d$last), function(y) sqrt(mean((y - mean(y))^2))), digits = 10)

texts <- c(
  intToUtf8(33:126, multiple = TRUE), "<18", "18-34", "35-64", "65+", ">80", "≤5", "≥5", "$10k", "£5", "€5", "(other)",
  "10", "a b", "ab", "a-c", "a_d", "A B", "a.b", "é", "É", "è", "ê", "ë", "ef", "Øl", "Oz", "of", "Łódź", "Lyon", "1–4", "1-5"
)
writeLines(sort(texts), "from_r/r_sorted.txt")
