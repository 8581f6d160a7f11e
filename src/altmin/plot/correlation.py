"""The figure of a repaired correlation matrix."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from altmin import correlation
from altmin.io.labels import label_texts
from altmin.plot.style import panels

_MOST_LABELS = 30


def repair_changes(repair: correlation.Repair) -> Figure:
    """The change of each correlation, grey where it was unknown, and the two spectra."""
    figure, (entries, spectra) = panels(2)
    before, after = repair.correlations
    reach = np.nanmax(np.abs(after - before), initial=0) or 1.0
    colours = colormaps["RdBu_r"].with_extremes(bad="0.6")
    image = entries.imshow(after - before, cmap=colours, vmin=-reach, vmax=reach)
    figure.colorbar(image, label="change in correlation")
    entries.locator_params(integer=True)
    if repair.labels is not None and len(after) <= _MOST_LABELS:
        names = [name[:20] for name in label_texts(repair.labels)]
        entries.set_xticks(range(len(names)), names, rotation=90, fontsize=8, parse_math=False)
        entries.set_yticks(range(len(names)), names, fontsize=8, parse_math=False)
    ranks = np.arange(1, len(after) + 1)
    for values, label, style in zip(repair.spectra, ("input", "result"), ("o-", ".-"), strict=True):
        spectra.plot(
            ranks, values[::-1], style, markersize=5 if len(ranks) < 100 else 0, label=label
        )
    spectra.axhline(0, color="0.4", linewidth=0.8)
    # Linear through the negative eigenvalues, which the largest ones would otherwise flatten.
    depth = 10 ** np.floor(np.log10(max(-repair.spectra[0][0], 1e-3)))
    spectra.set_yscale("symlog", linthresh=depth)
    spectra.set(xlabel="rank", ylabel="eigenvalue")
    spectra.locator_params(axis="x", integer=True)
    spectra.legend(frameon=False)
    return figure
