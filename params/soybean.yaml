# The soybean analysis of Gill et al. (2022), for sequence data with millions of markers. Point the paths at your files.
# Run the paper's part with --stages regions.
genotypes: soybean.vcf.gz
phenotypes: phenotypes.csv
output: ../outputs/soybean

recipe: gill      # MAF 0.05, most frequent fill, FarmCPU, 10 folds, one-hot input, the paper's search and networks

# These suit only sequence data, so the recipe leaves them out: on an array, the line filter drops most lines.
qc:
  max_marker_missing: 0.1
  max_sample_missing: 0.01
  keep_one_in: 20   # for the models; the GWAS sees every marker

compare:
  models: [xgboost, rf, cnn, dnn]   # GBLUP is always added
