"""Numbers as text."""


def number(value: float) -> str:
    """A value for reading. Only a very small one, such as a p-value, gets an exponent.

    >>> [number(value) for value in (12768.4, 7.06507, 0.72884, 1.5e-9)]
    ['12,768', '7.065', '0.729', '1.5e-09']
    """
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.{4 if abs(value) >= 1 else 3}g}"
