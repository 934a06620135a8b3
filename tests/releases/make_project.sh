#!/bin/sh
# Makes NAME.tar.xz: a project of simulated lines as one release of gptools leaves it, and what its models predict.
# 0120be5.tar.xz was made with that commit installed, by: sh make_project.sh 0120be5
# Run it with the release's `python`, `gptools` and `papermill` on PATH.
set -e
archive="$PWD/$1.tar.xz"
cd "$(mktemp -d)"
python - <<'END'
import pandas as pd
from gptools import io, simulate

population = simulate.population(n_samples=90, n_markers=80, n_families=9, missing=0.02, seed=1)
io.write_genotypes(population.genotypes, "lines.vcf.gz")
y = simulate.trait(population.genotypes, h2=0.8, n_qtl=4, seed=1).phenotype
pd.DataFrame({"Yield": y.round(3)})[:80].to_csv("traits.csv")
END
gptools init season --genotypes lines.vcf.gz --phenotypes traits.csv
mv lines.vcf.gz traits.csv season
cd season
cat > study.yaml <<'END'
genotypes: lines.vcf.gz
phenotypes: traits.csv
folds: 3
select: {models: [rrb, rf], repeats: 1, top_percents: []}
compare: {models: [gblup]}
panel: {size: 12, curve: [6]}
END
gptools run study.yaml --stages panel,predict
papermill notebooks/02_gwas.ipynb ../explored.ipynb -p study study.yaml -y "overrides: {gwas.n_pcs: 1}"
mkdir scored
for model in $(find outputs/study/Yield -name manifest.json); do
    folder=$(dirname "$model")
    gptools predict "$folder" lines.vcf.gz -o "scored/$(basename "$folder").tsv"
done
cd ..
tar --owner=0 --group=0 --numeric-owner -cf - season | xz -9e > "$archive"
