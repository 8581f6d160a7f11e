import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def stars(rng):
    """Half-star ratings of rank 3, by 120 users with text ids for 60 items with gaps in theirs."""
    i, j = np.nonzero(rng.random((120, 60)) < 0.35)
    tastes = rng.standard_normal((120, 3)) @ rng.standard_normal((3, 60)) / 2
    values = 3 + tastes[i, j] + rng.normal(0, 0.4, 120)[i] + rng.normal(0, 0.3, len(i))
    values = np.clip(np.round(2 * values) / 2, 0, 5)
    return pd.DataFrame({"who": [f"{k:03}" for k in i], "what": 7 * j + 1, "stars": values})


@pytest.fixture
def purchases(rng):
    """Three kinds of shopper, each keen on a third of the goods."""
    users = rng.integers(150, size=4000)
    items = np.where(rng.random(4000) < 0.9, users % 3, rng.integers(3, size=4000))
    items = items + 3 * rng.integers(30, size=4000)
    return pd.DataFrame({"user": users, "item": items, "count": rng.integers(1, 5, 4000)})
