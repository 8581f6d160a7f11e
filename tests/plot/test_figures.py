import numpy as np
import pandas as pd
import pytest

from altmin import InputError, covariance, plot, spatial

import textbook


def test_the_figure_shows_the_curve_over_every_pair():
    observations, sites = textbook.tables(n_sites=20)
    model = spatial.fit(observations, sites)
    covariance, variogram = plot.covariance_curve(model, observations).axes
    assert len(covariance.collections[0].get_offsets()) == 20 * 19 // 2
    for axes, height in ((covariance, lambda c: c), (variogram, lambda c: model.variance - c)):
        line = next(line for line in axes.lines if line.get_label() == "fitted curve")
        np.testing.assert_allclose(line.get_ydata(), height(model.curve(line.get_xdata())))


def test_a_sample_of_another_order_is_refused():
    with pytest.raises(InputError, match=r"shape \(3, 3\)"):
        plot.matrix_fit(covariance.fit(np.eye(4), [np.eye(4)]), np.eye(3))


def test_series_bands_takes_the_tables_that_its_docstring_describes():
    smoothed = pd.DataFrame({"flow": [1, 3], "estimate": [1.5, 2.5], "lower": 0, "upper": 4})
    ahead = pd.DataFrame({"forecast": [3.5], "lower": 1, "upper": 6}, index=[2])
    (axes,) = plot.series_bands(smoothed, ["flow"], ahead).axes
    assert [list(line.get_ydata()) for line in axes.lines] == [[1, 3], [1.5, 2.5], [3.5]]
