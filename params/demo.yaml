# A small simulated population: 360 inbred lines in 24 families, 60 of them without phenotypes.
genotypes: ../data/demo.vcf.gz
phenotypes: ../data/demo_phenotypes.csv
groups: family
output: ../outputs/demo
