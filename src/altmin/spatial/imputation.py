"""Fill the gaps of a table: by the blend at the fitted sites, and by kriging at the others."""

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.resources import blas_threads_for
from altmin.io.labels import find_labels
from altmin.spatial.blend import complete
from altmin.spatial.observations import Observations
from altmin.spatial.prediction import Predictor


def fill(
    data: Observations, predictor: Predictor, values: FloatArray, seed: int
) -> list[FloatArray]:
    """The completed `data` and its deviations. `values` are its columns for the `predictor`."""
    gaps = np.isnan(data.values)
    filled, std = np.zeros((2, *gaps.shape))
    positions = find_labels(data.site_ids, predictor.network.names)
    known = positions >= 0
    if gaps[:, known].any():
        # Sorting by place makes the held-out cells the same for any order of the columns.
        order = np.lexsort(predictor.network.coordinates.T)
        with blas_threads_for(len(order)):
            model = predictor.field.covariance(predictor.network.take(order))
            departures, variances = complete(model, (values - predictor.means)[:, order], seed)
        columns = np.argsort(order)[positions[known]]
        filled[:, known] = departures[:, columns] + predictor.means[positions[known]]
        std[:, known] = np.sqrt(variances[:, columns])
    if gaps[:, ~known].any():
        others = data.network.take(np.flatnonzero(~known))
        predictor.require_valid_at(others)
        filled[:, ~known], std[:, ~known] = predictor.predict(values, others, with_std=True)
    return [np.where(gaps, filled, data.values), np.where(gaps, std, 0.0)]
