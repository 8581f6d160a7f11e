"""Low-rank matrix completion: ratings, implicit feedback, and tables with holes."""

from typing import TYPE_CHECKING

from altmin.core.lazy import lazy_names

if TYPE_CHECKING:
    from altmin.completion.evaluation import Evaluation, evaluate
    from altmin.completion.fitting import fit
    from altmin.completion.imputation import impute
    from altmin.completion.model import Model

__all__ = ["Evaluation", "Model", "evaluate", "fit", "impute"]
__getattr__ = lazy_names(
    __name__,
    {
        "Evaluation": "evaluation",
        "evaluate": "evaluation",
        "fit": "fitting",
        "impute": "imputation",
        "Model": "model",
    },
)


def __dir__() -> list[str]:
    return list(__all__)
