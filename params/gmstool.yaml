# GMStool's analysis of the rice diversity panel (Jeong, Kim and Kim 2020). Point the paths at your copy of the data.
# docs/gmstool.md maps each of GMStool's options and files to the keys here.
genotypes: rice.bed
phenotypes: phenotypes.txt
traits: [Flowering time at Arkansas, Protein content, Plant height]
output: ../outputs/gmstool

recipe: gmstool   # RRB and BTS, 50 repeats, the paper's networks, no cap on markers
folds: 3          # as the paper has for rice; it has 5 for soybean
gwas:
  threshold: 5e-6

# The recipe's values, to show where they are set. Run the paper's part with --stages select.
select:
  method: both
  target_r: 1.0
  increment: 0.00005
  stop_share: 0.2
  initial: 1
  step: 1
  models: [rrb, rf, dnn, cnn]
  repeats: 50
  top_percents: [0.5, 1, 2, 3]
