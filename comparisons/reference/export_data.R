# The data sets that only the tests use. tests/reference/README.md credits them.

export <- function(rows, name) {
  write.csv(rows, file.path("tests/reference", paste0(name, ".csv")), row.names = FALSE, quote = FALSE)
}

export(carData::Salaries, "salaries")
export(carData::States, "states")
export(MASS::Cars93[c("Price", "Horsepower", "Weight", "MPG.city", "Type", "Origin", "Manufacturer", "Cylinders")], "cars93")
export(as.data.frame(nlme::Orthodont), "orthodont")
export(MASS::anorexia, "anorexia")
