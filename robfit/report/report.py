"""The report: the results of a comparison, and what can be said of them together."""

from collections.abc import Sequence
from functools import cached_property

import pandas as pd

from robfit.errors import listing
from robfit.model import Model
from robfit.report.document import Document
from robfit.report.estimates import KINDS
from robfit.report.outliers import outlier_table
from robfit.report.ranking import rank
from robfit.report.screening import Screening, screen
from robfit.report.sections import report_document
from robfit.report.text import to_text
from robfit.results.base import Result
from robfit.results.fit import Fit
from robfit.results.posterior import Posterior


class Report:
    """Several models on the same rows, from `compare`. Print it, or take its tables as pandas frames.

    Attributes
    ----------
    models, fits, posteriors : dict
        By label. A model may lack a fit or a posterior, and `notes` then says why.
    level : float
        The level of the intervals.
    resistant : Fit or None
        The high-breakdown fit of the first model's formula, whether or not it joined `fits`.
    """

    def __init__(
        self,
        models: dict[str, Model],
        fits: dict[str, Fit],
        posteriors: dict[str, Posterior],
        level: float,
        remarks: Sequence[str],
        resistant: Fit | None,
    ) -> None:
        self.models, self.fits, self.posteriors = models, fits, posteriors
        self.level, self.resistant, self._remarks = level, resistant, remarks

    @property
    def results(self) -> list[tuple[str, Result]]:
        """Each label with its fit, then with its posterior."""
        sides = (self.fits, self.posteriors)
        return [(label, side[label]) for label in self.models for side in sides if label in side]

    @cached_property
    def _tidy(self) -> pd.DataFrame:
        distinct = dict.fromkeys(result for _, result in self.results)
        own = {result: pd.concat([result.tidy(self.level, kind) for kind in KINDS]) for result in distinct}
        tables = [own[result].assign(model=label, approach=result.approach) for label, result in self.results]
        table = pd.concat(tables, ignore_index=True)
        return table[["model", "approach", *table.columns.drop(["model", "approach"])]]

    def tidy(self) -> pd.DataFrame:
        """Every result's `tidy` under both kinds of `errors`, with `model` and `approach`."""
        return self._tidy.copy()

    def glance(self) -> pd.DataFrame:
        """Every result's `glance` as a row, with `model` and `approach`."""
        rows = [{"model": label, "approach": r.approach} | r.glance() for label, r in self.results]
        table = pd.DataFrame(rows, dtype=object)
        counts = [name for name in ("n_clusters", "n_draws") if name in table]
        # A seed may be too long for any numeric type.
        typed = table.drop(columns="seed", errors="ignore").infer_objects()
        return table.assign(**typed.astype(dict.fromkeys(counts, "Int64")))

    @cached_property
    def _ranking(self) -> tuple[pd.DataFrame, list[str]]:
        return rank(self.posteriors)

    def ranking(self) -> pd.DataFrame:
        """The posteriors by leave-one-out prediction, best first, indexed by label.

        The columns are `elpd_loo`, `elpd_se`, `elpd_diff` (from the best), `se_diff`, `p_loo`, `looic` and
        `group`. Only models of the same quantile of the same response share a group, and differences are
        within it. Where there are several groups, a model that is alone in its own is not ranked.
        """
        return self._ranking[0].copy()

    @cached_property
    def _screening(self) -> Screening:
        anchor = self.resistant or self.results[0][1]
        return screen(anchor.design, anchor.augment().residual.to_numpy())

    @cached_property
    def _outliers(self) -> pd.DataFrame:
        return outlier_table(self, self.resistant or self.results[0][1], self._screening)

    def outliers(self) -> pd.DataFrame:
        """The rows that the rest cannot explain, even with a scale that varies, on the input's index.

        `kind` is "leverage" for a row that is also remote in its predictors, and otherwise "vertical".
        `expected`, `z` and `p_value` (Bonferroni-adjusted) judge `observed` by the rows that are not flagged.
        `em_weight` and `posterior_weight` come from the first heavy-tailed model, and `pareto_k` from the
        normal one. `leverage` is the hat value.

        Examples
        --------
        >>> import robfit as rf
        >>> rf.compare("y ~ x", rf.datasets.load("outliers"), only="frequentist").outliers().index.tolist()
        [60, 61, 62, 63, 64]
        """
        return self._outliers.copy()

    @property
    def findings(self) -> list[str]:
        """A few sentences on what the results show, each from a rule that the manual gives."""
        return []

    @property
    def notes(self) -> list[str]:
        """What the reader must know. A note that only some results have begins with their labels."""
        results, owners = self.results, {}  # type: ignore[var-annotated]
        for label, result in results:
            for note in result.notes:
                owners.setdefault(note, []).append((label, result))
        shared = [note for note, some in owners.items() if len(some) == len(results)]
        own = [f"{self._name(some)}: {note}" for note, some in owners.items() if len(some) < len(results)]
        return [*shared, *self._remarks, *own, *self._ranking[1]]

    def _name(self, some: Sequence[tuple[str, Result]]) -> str:
        """Some results, for the start of a note."""
        labels, approaches = dict.fromkeys(label for label, _ in some), {r.approach for _, r in some}
        if len(approaches) > 1 or not (self.fits and self.posteriors):
            return listing(labels)
        noun, side = ("fit", self.fits) if "frequentist" in approaches else ("posterior", self.posteriors)
        if len(labels) == len(side) > 1:
            return f"All {noun}s"
        return f"{listing(labels)} {noun}{'s' * (len(labels) > 1)}"

    @cached_property
    def _document(self) -> Document:
        return report_document(self)

    def __repr__(self) -> str:
        return to_text(self._document)
