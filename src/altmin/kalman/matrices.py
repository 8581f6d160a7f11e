"""Arithmetic on a matrix, or on one for each step."""

from typing import Any

import numpy as np

from altmin.core.arrays import FloatArray


def applied(matrices: FloatArray, vectors: FloatArray) -> FloatArray:
    """Each step's matrix, or the one matrix, times the vectors of series × steps."""
    return np.asarray(
        vectors @ matrices.T if matrices.ndim == 2 else np.einsum("tij,stj->sti", matrices, vectors)
    )


def signal_variances(observation: Any, covariances: Any) -> Any:
    """The diagonal of HPHᵀ at each step, which is infinite where an unresolved state enters."""
    is_diffuse = np.isinf(np.diagonal(covariances, 0, -2, -1))
    is_unknown = ((observation != 0) & is_diffuse[:, None]).any(axis=-1)
    finite = np.nan_to_num(covariances, posinf=0, neginf=0)
    variances = (observation @ finite * observation).sum(axis=-1)
    return np.where(is_unknown, np.inf, np.maximum(variances, 0))


def roots(covariances: FloatArray) -> FloatArray:
    """An A with AAᵀ = each semidefinite matrix, in whatever units its variables have."""
    deviations, values, vectors = _spectra(covariances)
    return np.asarray(
        deviations[..., None] * vectors * np.sqrt(np.maximum(values, 0))[..., None, :]
    )


def precisions(covariances: FloatArray) -> FloatArray:
    """The inverses; for a singular matrix, a generalised one."""
    deviations, values, vectors = _spectra(covariances)
    halves = vectors / np.sqrt(np.where(values > 1e-13, values, np.inf))[..., None, :]
    halves /= np.where(deviations > 0, deviations, np.inf)[..., None]
    return np.asarray(halves @ halves.mT)


def _spectra(covariances: FloatArray) -> tuple[Any, Any, Any]:
    deviations = np.sqrt(np.diagonal(covariances, 0, -2, -1))
    units = np.where(deviations > 0, deviations, 1.0)
    values, vectors = np.linalg.eigh(covariances / units[..., None] / units[..., None, :])
    return deviations, values, vectors
