"""Measured values as someone would have set them."""


def significant(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")


def as_set(value: float, within: float = 0.03) -> float:
    """The value with the fewest digits that is so close: 2 for 2.004."""
    return next(each for digits in range(1, 18) if abs((each := significant(value, digits)) - value) <= within * value)
