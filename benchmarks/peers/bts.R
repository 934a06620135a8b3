# Score candidates as GMStool's BTS does. Arguments: a table (y, then the accepted markers, then the candidates;
# training rows first), the number of training rows, and the number of accepted markers.
# Prints for each program: its name, CPU seconds for a candidate, and the mean validation r.
arguments <- commandArgs(trailingOnly = TRUE)
table <- as.matrix(read.csv(arguments[1]))
train <- seq_len(as.integer(arguments[2]))
accepted <- seq_len(as.integer(arguments[3]))
y <- table[, 1]
x <- table[, -1]
suppressMessages({
  library(randomForest)
  library(ranger)
})

programs <- list(
  randomForest = function(z) {
    predict(randomForest(z[train, ], y[train], ntree = 100, mtry = ncol(z), nodesize = 5), z[-train, ])
  },
  ranger = function(z) {
    forest <- ranger(
      x = z[train, ], y = y[train], num.trees = 100, mtry = ncol(z), min.node.size = 5,
      num.threads = 1, oob.error = FALSE, verbose = FALSE
    )
    predict(forest, z[-train, ], num.threads = 1)$predictions
  }
)

set.seed(1)
candidates <- setdiff(seq_len(ncol(x)), accepted)
for (name in names(programs)) {
  score <- function(candidate) cor(programs[[name]](x[, c(accepted, candidate)]), y[-train])
  score(candidates[1])
  time <- system.time(r <- sapply(candidates, score))
  cat(name, (time[["user.self"]] + time[["sys.self"]]) / length(candidates), mean(r), "\n")
}
