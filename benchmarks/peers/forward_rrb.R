# GMStool's forward selection on rrBLUP::mixed.solve.
# Arguments: a folder with dosages.bin (samples x ranked markers, doubles) and samples.tsv (y, valid), then
#   "loop"                 run it all: prints the seconds, then the ranks kept
#   "sample" SETS_FILE     time one fit for each line of ranks: prints the seconds of each
suppressMessages(library(rrBLUP))
arguments <- commandArgs(trailingOnly = TRUE)
samples <- read.delim(file.path(arguments[1], "samples.tsv"))
path <- file.path(arguments[1], "dosages.bin")
dosages <- matrix(readBin(path, "double", file.size(path) / 8), nrow = nrow(samples))
valid <- samples$valid == 1

validation_r <- function(markers) {
  fit <- mixed.solve(samples$y[!valid], Z = dosages[!valid, markers, drop = FALSE])
  suppressWarnings(cor(samples$y[valid], dosages[valid, markers, drop = FALSE] %*% fit$u)[1])
}

forward <- function() {
  kept <- 1
  best <- validation_r(kept)
  rejected <- 0
  for (marker in 2:ncol(dosages)) {
    r <- validation_r(c(kept, marker))
    if (!is.na(r) && r - best >= 0.00005) {
      kept <- c(kept, marker)
      best <- r
      rejected <- 0
    } else {
      rejected <- rejected + 1
    }
    if (rejected >= floor(0.2 * ncol(dosages))) break
  }
  kept
}

if (arguments[2] == "loop") {
  seconds <- system.time(kept <- forward())[["elapsed"]]
  cat(seconds, kept, "\n")
} else {
  for (line in readLines(arguments[3])) {
    cat(system.time(validation_r(scan(text = line, quiet = TRUE)), gcFirst = FALSE)[["elapsed"]], "")
  }
}
