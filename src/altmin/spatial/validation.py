"""How well a model predicts each site from the others."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from altmin.core.arrays import FloatArray
from altmin.core.summary import Contents, Summarised, figure
from altmin.io.labels import label_text, label_texts

_NORMAL_975 = 1.959963984540054


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Summarised):
    """The `rmse`, the `mae` and the 95% interval's `coverage`, with one site left out at a time.

    `by_site` has the `count`, `rmse`, `mae`, `bias` (value less prediction) and `coverage` of each
    site, and its `score`: the root mean square of its errors in standard deviations, ideally 1.
    """

    rmse: float
    mae: float
    coverage: float
    by_site: pd.DataFrame

    @classmethod
    def of(cls, errors: FloatArray, standardised: FloatArray, names: "pd.Index[Any]") -> Self:
        table = pd.DataFrame(errors, columns=names)
        scores = pd.DataFrame(standardised, columns=names)
        inside = (scores.abs() <= _NORMAL_975).where(table.notna()).astype(float)
        by_site = {
            "count": table.count(),
            "rmse": (table**2).mean() ** 0.5,
            "mae": table.abs().mean(),
            "bias": table.mean(),
            "coverage": inside.mean(),
            "score": (scores**2).mean() ** 0.5,
        }
        overall = np.sqrt(np.nanmean(errors**2)), np.nanmean(np.abs(errors)), np.nanmean(inside)
        rmse, mae, coverage = map(float, overall)
        return cls(rmse, mae, coverage, pd.DataFrame(by_site))

    def _contents(self) -> Contents:
        """The overall scores, and the sites that the others predict worst."""
        worst = self.by_site.dropna().nlargest(5, "score")
        lines = [
            f"{label_text(name)}: {row['score']:.1f} × the expected error, "
            f"RMSE {figure(row['rmse'])}, bias {figure(row['bias'])}, {row['count']:.0f} values"
            for name, row in worst.iterrows()
        ]
        rows = {
            "RMSE": figure(self.rmse),
            "MAE": figure(self.mae),
            "coverage": f"{self.coverage:.1%} of the values lie in their 95% interval",
            "worst sites": "\n".join(lines),
        }
        return "Validation, with one site left out at a time", rows

    def __repr__(self) -> str:
        return f"<spatial.Validation: RMSE {figure(self.rmse)}, coverage {self.coverage:.1%}>"

    def to_dict(self) -> dict[str, Any]:
        """The overall scores and those of each site as plain values."""
        by_site = self.by_site.set_axis(label_texts(self.by_site.index)).to_dict("index")
        return {"rmse": self.rmse, "mae": self.mae, "coverage": self.coverage, "by_site": by_site}
