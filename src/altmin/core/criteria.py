"""Information criteria. Lower is better."""

import math


def aic(loglik: float, n_parameters: int) -> float:
    return 2 * (n_parameters - loglik)


def bic(loglik: float, n_parameters: int, n: float) -> float:
    return n_parameters * math.log(n) - 2 * loglik
