"""Genome-wide association: the mixed model, FarmCPU, and what their results say."""

from gptools._lazy import lazy_names

__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "farmcpu": "farm",
        "find_loci": "summary",
        "heritability": "summary",
        "inflation": "summary",
        "mlm": "mixed",
        "rank_markers": "summary",
    },
)
