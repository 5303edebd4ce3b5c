# Writes the files in examples/ that the readers are tested on. Run it from this folder.
d <- data.frame(x = 1:9, y = c(3.2, 4.7, 7.1, 9.4, 10.6, 13.3, 14.9, 17.5, 45), g = rep(c("a", "b", "c"), each = 3))
saveRDS(d, "examples/d.rds")
save(d, file = "examples/d.rda")
other <- data.frame(
  dose = factor(c("low", "high", NA), levels = c("low", "high")), count = c(1L, NA, 3L),
  größe = c("é", NA, "ü"), series = ts(c(2.5, 3, NA), start = 1990), row.names = c("Ann", "Bob", "Cy")
)
save(d, other, file = "examples/two.rda")

# Table T, in the formats that have value labels, missing-value codes and odd columns.
library(haven)
y <- c(3.2, 4.7, 7.1, 9.4, 10.6, 13.3, 14.9, 17.5, 18.8, 21.4, 22.7, 25.3)
survey <- data.frame(
  y = y, x = labelled(as.numeric(1:12), c("twelve or more" = 12)),
  mood = labelled(rep(c(5, 1, 2), 4), c(sad = 1, fine = 2, glad = 5, unused = 7)),
  twice = labelled(rep(c(1, 8, 9), 4), c(yes = 1, other = 8, other = 9)),
  day = as.Date("2024-01-01") + 5 * (1:12), town = rep(c("Köln", "Rome"), 6)
)
write_dta(transform(survey, coded = labelled(c(tagged_na("a"), 2:12), c(refused = tagged_na("a")))), "examples/survey.dta")
write_xpt(transform(zap_labels(survey), coded = c(tagged_na("A"), 2:12)), "examples/survey.xpt")
suppressWarnings(write_sas(transform(zap_labels(survey), coded = c(NA, 2:12)), "examples/survey.sas7bdat"))
system("gzip -9nf examples/survey.sas7bdat")
survey$coded <- labelled_spss(c(999, 2:12), c(refused = 999), na_values = 999)
survey$ranged <- labelled_spss(c(-9, -1, 3:12), na_range = c(-Inf, -1))
write_sav(survey, "examples/survey.sav")
write_sav(survey, "examples/survey.zsav", compress = "zsav")
saveRDS(survey, "examples/survey.rds")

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
saveRDS(odd, "examples/odd.rds", compress = "xz")
model <- lm(y ~ x, odd)
square <- function(x) x^2
save(odd, model, square, file = "examples/odd.rda", compress = "bzip2")
saveRDS(cbind(y, x = 1:12), "examples/matrix.rds", ascii = TRUE)
