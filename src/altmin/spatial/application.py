"""A model applied to one table of observations, in that table's own units."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from altmin.core.arrays import FloatArray
from altmin.core.errors import InputError
from altmin.core.resources import blas_threads_for
from altmin.io.labels import find_labels
from altmin.spatial.blend import complete
from altmin.spatial.network import Network
from altmin.spatial.observations import Observations
from altmin.spatial.prediction import Predictor, Record
from altmin.spatial.screening import check_extremes
from altmin.spatial.structure import TimeTerms, moments, transformed, untransformed
from altmin.spatial.validation import Validation


@dataclass(frozen=True, eq=False)
class Application:
    """`record` holds the usable columns of `data`, whose `means` and `scales` restore them."""

    predictor: Predictor
    transform: str | None
    data: Observations
    record: Record
    means: FloatArray
    scales: FloatArray

    @classmethod
    def of(
        cls,
        predictor: Predictor,
        data: Observations,
        terms: TimeTerms,
        transform: str | None,
        faulty: list[str] | None,
    ) -> Self:
        """Sites that were not fitted are used too, unless `faulty` names them or is None."""
        if not len(data.values):
            raise InputError("The observations have no rows.")
        check_extremes(data)
        scaled = replace(data, values=transformed(data, transform))
        columns = np.column_stack([np.ones(len(data.values)), terms.at(data)])
        local = predictor.local(predictor.network, columns)
        record = Record(
            predictor.network,
            (scaled.values_at(predictor.network) - local.mean) / local.scale,
            columns,
        )
        means, scales = local.mean, local.scale
        if faulty is not None:
            is_new = find_labels(data.site_ids, [*predictor.network.names, *faulty]) < 0
            if (extra := np.flatnonzero(is_new & ~np.isnan(data.values).all(axis=0))).size:
                others = replace(data.network.take(extra), names=data.site_ids[extra])
                record, more = predictor.extended(record, others, scaled.values[:, extra])
                means, scales = np.hstack([means, more.mean]), np.append(scales, more.scale)
        return cls(predictor, transform, data, record, means, scales)

    def _in_units(self, results: list[FloatArray]) -> list[FloatArray]:
        return (
            results if self.transform is None else moments(results[0], results[1], self.transform)
        )

    def predict(self, targets: Network, with_std: bool) -> list[FloatArray]:
        results = self.predictor.predict(
            self.record, targets, with_std or self.transform is not None
        )
        return self._in_units(results)[: 1 + with_std]

    def impute(self, seed: int) -> list[FloatArray]:
        """The completed values and their deviations: by the blend, or else by kriging."""
        data, record = self.data, self.record
        gaps = np.isnan(data.values)
        filled, std = np.zeros((2, *gaps.shape))
        positions = find_labels(data.site_ids, record.network.names)
        known, positions = positions >= 0, positions[positions >= 0]
        if gaps[:, known].any():
            # Sorting by place makes the held-out cells the same for any order of the columns.
            order = np.lexsort(record.network.coordinates.T)
            with blas_threads_for(len(order)):
                model = self.predictor.field.covariance(record.network.take(order))
                departures, variances = complete(model, record.departures[:, order], seed)
            columns, scales = np.argsort(order)[positions], self.scales[positions]
            filled[:, known] = self.means[:, positions] + scales * departures[:, columns]
            std[:, known] = scales * np.sqrt(variances[:, columns])
        if gaps[:, ~known].any():
            others = data.network.take(np.flatnonzero(~known))
            self.predictor.require_valid_at(others)
            filled[:, ~known], std[:, ~known] = self.predictor.predict(
                record, others, with_std=True
            )
        filled, std = self._in_units([filled, std])
        return [np.where(gaps, filled, data.values), np.where(gaps, std, 0.0)]

    def validate(self) -> Validation:
        predicted, std = self.predictor.leave_one_out(self.record)
        scores = (self.means + self.scales * self.record.departures - predicted) / std
        errors = self.data.values_at(self.record.network) - self._in_units([predicted, std])[0]
        return Validation.of(errors, scores, self.record.network.names)

    def simulate(self, targets: Network, count: int, rng: np.random.Generator) -> FloatArray:
        return untransformed(
            self.predictor.simulate_given(self.record, targets, count, rng), self.transform
        )
