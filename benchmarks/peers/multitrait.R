# BGLR's Multitrait with unstructured covariances, 3,000 iterations. Arguments: a file of float64 (for each sample its
# phenotypes, NaN where empty, then its row of the kinship) and the number of samples. Prints the CPU seconds of the fit.
arguments <- commandArgs(trailingOnly = TRUE)
n <- as.integer(arguments[2])
table <- matrix(readBin(arguments[1], "numeric", file.size(arguments[1]) / 8), nrow = n, byrow = TRUE)
columns <- seq_len(ncol(table) - n)
y <- table[, columns]
y[is.nan(y)] <- NA
model <- list(list(K = table[, -columns], model = "RKHS"))
suppressMessages(library(BGLR))

set.seed(1)
time <- system.time(suppressMessages(capture.output(
  Multitrait(y, ETA = model, nIter = 3000, burnIn = 1000, verbose = FALSE, saveAt = tempfile())
)))
cat(time[["user.self"]] + time[["sys.self"]], "\n")
