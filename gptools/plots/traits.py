"""Tables of several traits."""

import pandas as pd


def correlation_table(correlations: pd.DataFrame, heritabilities: pd.DataFrame) -> pd.DataFrame:
    """Each trait's heritability, and its correlations with the first, from a `MultiTrait`."""

    def with_errors(table: pd.DataFrame, value: str, error: str) -> pd.Series:
        cells = table[value].map("{:.2f}".format) + table[error].map(" ± {:.2f}".format)
        edge = (table[value].abs() > 0.995) | (table["at_boundary"] & (value == "heritability"))
        return cells.mask(edge, cells + " (at its boundary)").where(table[value].notna(), "not estimable")

    pairs = correlations[correlations["first"] == heritabilities.index[0]].set_index("second")
    columns = {
        "Lines": heritabilities["records"].map("{:,}".format),
        "Heritability": with_errors(heritabilities, "heritability", "se"),
        "Lines with both": pairs["lines"].map("{:,}".format),
        "Genetic correlation": with_errors(pairs, "genetic", "genetic_se"),
        "Residual correlation": with_errors(pairs, "residual", "residual_se"),
    }
    return pd.DataFrame(columns, heritabilities.index).fillna("")
