# Writes rrBLUP's results on simulated.csv. Run it in this folder: Rscript results.R
# The stored results are those of rrBLUP 4.6.3.
library(rrBLUP)
lines <- read.csv("simulated.csv", row.names = 1)
calls <- as.matrix(lines[, -(1:3)]) - 1
known <- !is.na(lines$y)
means <- colMeans(calls[known, ], na.rm = TRUE)
centred <- sweep(calls, 2, means)
centred[is.na(centred)] <- 0
save_table <- function(table, name) write.csv(signif(table, 9), name, quote = FALSE)

kinship <- A.mat(calls[known, ])
save_table(kinship[1:5, ], "kinship.csv")

# The lines without a phenotype get their relationships from the allele frequencies of those with one.
wider <- tcrossprod(centred) / sum((1 + means) * (1 - means) / 2)
stopifnot(all.equal(wider[known, known], kinship))
fixed <- cbind(1, lines$age - mean(lines$age[known]))
by_line <- mixed.solve(lines$y, K = wider, X = fixed, SE = TRUE)
by_marker <- mixed.solve(lines$y, Z = centred, X = fixed)
save_table(cbind(blup = by_line$u, se = by_line$u.SE), "lines.csv")
estimates <- c(Vu = by_line$Vu, Ve = by_line$Ve, mean = by_line$beta[1], age = by_line$beta[2], marker_Vu = by_marker$Vu)
save_table(cbind(value = estimates), "estimates.csv")

imputed <- sweep(centred, 2, means, "+")[known, ]
genotypes <- data.frame(marker = colnames(calls), chrom = 1, pos = seq_len(ncol(calls)), t(imputed))
phenotypes <- data.frame(line = rownames(imputed), y = lines$y[known])
scores <- function(n) GWAS(phenotypes, genotypes, K = kinship, n.PC = n, min.MAF = 0, P3D = TRUE, plot = FALSE)$y
save_table(cbind(effect = by_marker$u, score_0 = scores(0), score_2 = scores(2)), "markers.csv")

# One fold of GMStool's forward selection, with the markers ranked in the order of the file.
y <- lines$y[known]
valid <- lines$valid[known] == 1
kept <- c()
reached <- c()
for (marker in colnames(imputed)) {
  z <- imputed[, c(kept, marker), drop = FALSE]
  r <- cor(y[valid], z[valid, , drop = FALSE] %*% mixed.solve(y[!valid], Z = z[!valid, , drop = FALSE])$u)[1]
  if (is.null(kept) || r - max(reached) >= 0.00005) {
    kept <- c(kept, marker)
    reached <- c(reached, r)
  }
}
save_table(cbind(validation_r = setNames(reached, kept)), "selection.csv")
