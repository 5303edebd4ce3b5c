# Writes the files in files/ that the input tests compare with. Run it from this folder.
library(splines)
d <- data.frame(x = 1:9, y = c(3.2, 4.7, 7.1, 9.4, 10.6, 13.3, 14.9, 17.5, 45), g = rep(c("a", "b", "c"), each = 3))
saveRDS(d, "files/d.rds")
save(d, file = "files/d.rda")
other <- data.frame(
  dose = factor(c("low", "high", NA), levels = c("low", "high")), count = c(1L, NA, 3L),
  größe = c("é", NA, "ü"), series = ts(c(2.5, 3, NA), start = 1990), row.names = c("Ann", "Bob", "Cy")
)
save(d, other, file = "files/two.rda")

set.seed(1)
e <- data.frame(
  y = round(rnorm(40, 10), 2), x = round(runif(40, 1, 9), 2), dose.mg = sample(20, 40, TRUE),
  g = sample(rep(c("a", "B", "c"), length.out = 40)), k = rep(c(4, 6, 10, 4), 10), flag = runif(40) < 0.5
)
write.csv(e, "files/formula_data.csv")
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
write.csv(do.call(rbind, fits), "files/formula_fits.csv", row.names = FALSE)

# Table T, in the formats that have value labels, missing-value codes and odd columns.
library(haven)
y <- c(3.2, 4.7, 7.1, 9.4, 10.6, 13.3, 14.9, 17.5, 18.8, 21.4, 22.7, 25.3)
survey <- data.frame(
  y = y, x = labelled(as.numeric(1:12), c("twelve or more" = 12)),
  mood = labelled(rep(c(5, 1, 2), 4), c(sad = 1, fine = 2, glad = 5, unused = 7)),
  twice = labelled(rep(c(1, 8, 9), 4), c(yes = 1, other = 8, other = 9)),
  day = as.Date("2024-01-01") + 5 * (1:12), town = rep(c("Köln", "Rome"), 6)
)
write_dta(transform(survey, coded = labelled(c(tagged_na("a"), 2:12), c(refused = tagged_na("a")))), "files/survey.dta")
write_xpt(transform(zap_labels(survey), coded = c(tagged_na("A"), 2:12)), "files/survey.xpt")
suppressWarnings(write_sas(transform(zap_labels(survey), coded = c(NA, 2:12)), "files/survey.sas7bdat"))
system("gzip -9nf files/survey.sas7bdat")
survey$coded <- labelled_spss(c(999, 2:12), c(refused = 999), na_values = 999)
survey$ranged <- labelled_spss(c(-9, -1, 3:12), na_range = c(-Inf, -1))
write_sav(survey, "files/survey.sav")
write_sav(survey, "files/survey.zsav", compress = "zsav")
saveRDS(survey, "files/survey.rds")

odd <- data.frame(y = y, x = 1:12)
odd$scaled <- scale(odd$x)
odd$powers <- poly(odd$x, 2)
odd$nested <- data.frame(a = 12:1)
odd$named <- setNames(as.numeric(1:12), letters[1:12])
odd$table <- tapply(1:12, letters[1:12], sum)
odd$sorted <- sort(c(12, 1:11))
odd$moment <- as.POSIXct("2024-01-01", tz = "Asia/Tokyo") + 86400 * (1:12)
odd$fields <- as.POSIXlt(odd$moment)
odd$text <- as.character(c(1:11, NA))
odd$gaps <- addNA(factor(rep(c("a", NA), 6)))
odd$lists <- lapply(1:12, seq_len)
odd$calls <- rep(list(quote(a + b)), 12)
odd$never <- as.Date("2024-01-01") + c(Inf, 1:11)
attr(odd, "helper") <- function(x) x
saveRDS(odd, "files/odd.rds", compress = "xz")
model <- lm(y ~ x, odd)
square <- function(x) x^2
save(odd, model, square, file = "files/odd.rda", compress = "bzip2")
saveRDS(cbind(y, x = 1:12), "files/matrix.rds", ascii = TRUE)
