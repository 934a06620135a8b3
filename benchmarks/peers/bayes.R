# BGLR's BayesB. Arguments: a file of float32 (for each sample its phenotype, NaN if held out, then its dosages)
# and the number of samples. Prints the CPU seconds of the fit, then the predictions of the held-out samples.
arguments <- commandArgs(trailingOnly = TRUE)
values <- readBin(arguments[1], "numeric", file.size(arguments[1]) / 4, size = 4)
table <- matrix(values, nrow = as.integer(arguments[2]), byrow = TRUE)
known <- !is.na(table[, 1])
x <- scale(table[, -1], center = colMeans(table[known, -1]), scale = FALSE)
model <- list(list(X = x[known, ], model = "BayesB"))
suppressMessages(library(BGLR))

set.seed(1)
time <- system.time(
  fit <- BGLR(table[known, 1], ETA = model, nIter = 1500, burnIn = 500, verbose = FALSE, saveAt = tempfile())
)
cat(time[["user.self"]] + time[["sys.self"]], fit$mu + x[!known, ] %*% fit$ETA[[1]]$b, "\n")
