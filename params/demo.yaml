# One simulated season: 24 families of inbred lines in four trials, and 96 new candidates on a cheap panel.
genotypes: [../data/season_array.vcf.gz, ../data/season_panel.csv]
phenotypes: ../data/season_plots.csv
pedigree: ../data/season_pedigree.csv
traits: [Yield, Rust, Seed colour]
groups: family
environment: [year, site]
blocks: block
wanted_class: {Rust: resistant, Seed colour: amber}
environments: {target_columns: water}
crosses: {cm_per_mb: 5}
output: ../outputs/demo
