import numpy as np

from altmin import plot, spatial

import textbook


def test_the_figure_shows_the_curve_over_every_pair():
    observations, sites = textbook.tables(n_sites=20)
    model = spatial.fit(observations, sites)
    covariance, variogram = plot.covariance_curve(model, observations).axes
    assert len(covariance.collections[0].get_offsets()) == 20 * 19 // 2
    for axes, height in ((covariance, lambda c: c), (variogram, lambda c: model.variance - c)):
        line = next(line for line in axes.lines if line.get_label() == "fitted curve")
        np.testing.assert_allclose(line.get_ydata(), height(model.curve(line.get_xdata())))
