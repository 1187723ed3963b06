"""The classifier stages ``gbt-svm``, ``gsvm`` and ``bt-svm``: three settings of one code."""

import dataclasses
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray
from pydantic import Field, InstanceOf, field_validator

from astro_gbt.contracts import LABELS
from astro_gbt.stage import stage
from astro_gbt_plugins.svm.model import FLAT, Model
from astro_gbt_plugins.svm.shipped import load_shipped

__all__ = ["BTSVM", "GBTSVM", "GSVM"]


@stage
class GBTSVM:
    """Granular binary-tree SVM (Ma et al. 2016).

    The first level tells bright from faint, and the second source from background. Each node
    splits its larger class into granules and trains an SVM on each. ``score`` is the calibrated
    log-odds of being a point source. All options but ``model`` and ``decision`` act on training.
    """

    name: ClassVar[str] = "gbt-svm"
    tree: ClassVar[bool] = True
    granular: ClassVar[bool] = True
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {
            "decision": "vote",
            "solver": "exact",
            "scaling": "range",
            "max_granules": None,
            "overlap": 0,
        }
    }

    model: Path | InstanceOf[Model] | None = Field(
        default=None, description="A trained model; by default the one shipped for the features."
    )
    decision: Literal["probability", "vote"] | None = Field(
        default=None,
        description="Decide by probability, or by votes and XOR; by default as it was trained to.",
    )
    solver: Literal["reduced", "exact"] = Field(
        default="reduced",
        description="Fit a bounded set of shared vectors, or each granule's exact SVM.",
    )
    scaling: Literal["log", "range"] = Field(
        default="log",
        description="Coarse bands and logarithms, or each value's range taken to [-1, 1].",
    )
    vectors: int = Field(
        default=700, ge=1, le=5000, description="Most support vectors of the reduced solver."
    )
    max_granules: int | None = Field(
        default=8, ge=1, description="Most granules in a node; the paper sets no limit."
    )
    overlap: float = Field(
        default=0.5, ge=0, le=1, description="Weight in each branch of the other one's samples."
    )
    headroom: float | None = Field(
        default=1.5,
        ge=0,
        description="Most that the log-odds may exceed what the recipe's anchor alone gives.",
    )
    grid: tuple[int, int] = Field(
        default=(-5, 5), description="Least and greatest power of 2 to try for C and gamma."
    )
    folds: int = Field(default=5, ge=3, le=20, description="Folds of cross-validation.")
    brightness: str | None = Field(
        default=None, description="Column that tells bright from faint; by default the recipe's."
    )
    bright_share: float = Field(
        default=0.5, gt=0, lt=1, description="Share of the training sources that count as bright."
    )
    seed: int = Field(default=0, ge=0, lt=2**32, description="Seed for choosing vectors.")

    @field_validator("grid")
    @classmethod
    def _check_grid(cls, grid: tuple[int, int]) -> tuple[int, int]:
        if not -20 <= grid[0] <= grid[1] <= 20:
            raise ValueError("give the least power first, and both between -20 and 20")
        return grid

    def __call__(self, candidates: Table) -> Table:
        model = self._model_for(candidates)
        prediction = model.predict(candidates)
        result = candidates[:]
        result["score"] = prediction.score
        result["probability"] = prediction.probability
        result["label"] = np.array(LABELS)[2 * ~prediction.is_source + ~prediction.is_bright]
        if model.votes:
            result["is_source"] = prediction.is_source
        return result

    def fit(self, samples: Table) -> Model:
        """Train on a features table with the boolean column ``is_source``.

        An optional column ``field`` keeps each field's samples in one fold, and an optional
        ``is_bright`` replaces the brightness rule.
        """
        from astro_gbt_plugins.svm.training import train_model

        return train_model(self, samples)

    def submodels(self, samples: Table, said: NDArray) -> dict[str, tuple[NDArray, NDArray]]:
        """Give each node's answers and the true ones, on the labelled samples that reach it.

        The first level answers "bright". The others answer "source", as decided in ``said``.
        """
        model = self._model_for(samples)
        bright, truth = model.predict(samples).is_bright, np.asarray(samples["is_source"], bool)
        if FLAT in model.nodes:
            return {FLAT: (said, truth)}
        return {
            "C1": (bright, model.is_bright(samples)),
            "C2L": (said[bright], truth[bright]),
            "C2R": (said[~bright], truth[~bright]),
        }

    def _model_for(self, table: Table) -> Model:
        if self.model is None:
            model, name = load_shipped(self.name, table.meta.get("recipe")), "the shipped model"
        elif isinstance(self.model, Model):
            model, name = self.model, "the model"
        else:
            model, name = Model.read(self.model), f"{self.model}: the model"
        model.check(table, name)
        if self.decision is None:
            return model
        return dataclasses.replace(model, votes=self.decision == "vote")


@stage
class GSVM(GBTSVM):
    """Granular SVM (Tang et al.): one node that tells source from background."""

    name: ClassVar[str] = "gsvm"
    tree: ClassVar[bool] = False


@stage
class BTSVM(GBTSVM):
    """Binary-tree SVM: the same tree, with one SVM on all the samples of each node."""

    name: ClassVar[str] = "bt-svm"
    granular: ClassVar[bool] = False
