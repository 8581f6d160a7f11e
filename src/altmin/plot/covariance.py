"""Figures of a linear covariance model."""

import numpy as np
from matplotlib.figure import Figure

from altmin import covariance
from altmin.core.errors import InputError
from altmin.io.matrices import reordered, square_matrix
from altmin.plot.style import panels, stride


def matrix_fit(fit: covariance.Fit, sample_cov: object) -> Figure:
    """The entries and the eigenvalues of the fitted matrix, against those of `sample_cov`."""
    sample = reordered(*square_matrix(sample_cov, "`sample_cov`"), fit.labels, "`sample_cov`")
    if sample.shape != fit.values.shape:
        raise InputError(f"`sample_cov` has shape {sample.shape}, but the fit {fit.values.shape}.")
    figure, (entries, spectra) = panels(2)
    pairs = np.triu_indices(len(sample), 1)
    step = stride(len(pairs[0]))
    entries.scatter(
        fit.values[pairs][::step], sample[pairs][::step], 10, alpha=0.4, label="covariances"
    )
    entries.scatter(fit.values.diagonal(), sample.diagonal(), 16, label="variances")
    entries.axline(
        (sample.min(),) * 2, (sample.max() + np.ptp(fit.values),) * 2, color="0.4", linewidth=0.8
    )
    entries.set(xlabel="fitted entry", ylabel="sample entry")
    ranks = np.arange(1, len(sample) + 1)
    least = np.linalg.eigvalsh(fit.values)[0]
    for matrix, label in ((sample, "sample"), (fit.values, "fitted")):
        eigenvalues = np.linalg.eigvalsh(matrix)[::-1]
        # Zero and negative eigenvalues have no place on a logarithmic axis.
        shown = eigenvalues > 1e-6 * abs(least)
        spectra.semilogy(ranks[shown], eigenvalues[shown], "o-", markersize=3, label=label)
    spectra.set(xlabel="rank", ylabel="eigenvalue")
    spectra.locator_params(axis="x", integer=True)
    for axes in (entries, spectra):
        axes.legend(frameon=False)
    return figure
