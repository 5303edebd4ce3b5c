"""The report: the results of a comparison, and what can be said of them together."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from robfit.errors import RobfitError, check_choice, listing
from robfit.model import Model
from robfit.report.differences import difference_table
from robfit.report.document import Document
from robfit.report.estimates import KINDS
from robfit.report.findings import findings
from robfit.report.outliers import outlier_table
from robfit.report.paper import Table, paper_table
from robfit.report.ranking import Ranking
from robfit.report.screening import Screening, screen
from robfit.report.sections import report_document
from robfit.report.writers import files, html, machine
from robfit.report.writers.console import printable
from robfit.report.writers.latex import to_latex
from robfit.report.writers.markdown import to_markdown
from robfit.report.writers.text import to_text
from robfit.results.base import Errors, Result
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
        screened: Screening | None,
    ) -> None:
        self.models, self.fits, self.posteriors = models, fits, posteriors
        self.level, self.resistant = level, resistant
        self._remarks, self._screened = remarks, screened

    @property
    def results(self) -> list[tuple[str, Result]]:
        """Each label with its fit, then with its posterior."""
        sides = (self.fits, self.posteriors)
        return [(label, side[label]) for label in self.models for side in sides if label in side]

    @property
    def both_ways(self) -> list[str]:
        """The labels that have both a fit and a posterior."""
        return [label for label in self.fits if label in self.posteriors]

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
    def _ranking(self) -> Ranking:
        return Ranking(self.posteriors)

    def ranking(self) -> pd.DataFrame:
        """The posteriors by leave-one-out prediction, best first, indexed by label.

        The columns are `elpd_loo`, `elpd_se`, `elpd_diff` (from the best), `se_diff`, `p_loo` and `looic`.
        Only models of the same quantile of the same response are compared. Where that makes several groups, a
        `group` column names them, differences are within a group, and a model alone in its own is not ranked.
        """
        if not self.posteriors:
            raise RobfitError(
                "the ranking needs posteriors, and this report has none; drop only='frequentist', or see notes"
            )
        return self._ranking.table.drop(columns=[] if len(self._ranking.groups) > 1 else "group")

    @cached_property
    def _screening(self) -> Screening:
        return self._screened or screen(self.resistant or self.results[0][1])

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

    @cached_property
    def _differences(self) -> pd.DataFrame:
        return difference_table(self)

    def differences(self) -> pd.DataFrame:
        """For each `model` and `term`, why the `posterior_mean` is not the `mle`.

        In posterior SDs, `gap` is their difference, and the sum of `prior_pull` (mode minus MLE) and `skew`
        (mean minus mode); `mc_error` says how much of it may be sampling noise. `width_ratio` is the credible
        interval's width over the model-based confidence interval's. `prior_sensitivity` is the mean's shift
        when the prior's power doubles, and `depends_on_prior` is whether that exceeds 0.1.
        """
        if not self.both_ways:
            raise RobfitError("differences needs a model with both a fit and a posterior; drop only, or see notes")
        return self._differences.copy()

    @cached_property
    def _findings(self) -> list[str]:
        return findings(self, self._ranking, self._screening)

    @property
    def findings(self) -> list[str]:
        """A few sentences on what the results show, each from a rule that the manual gives."""
        return list(self._findings)

    @property
    def notes(self) -> list[str]:
        """What the reader must know. A note that only some results have begins with their labels."""
        results = self.results
        owners: dict[str, list[tuple[str, Result]]] = {}
        for label, result in results:
            for note in result.notes:
                owners.setdefault(note, []).append((label, result))
        shared = [note for note, some in owners.items() if len(some) == len(results)]
        own = [f"{self._name(some)}: {note}" for note, some in owners.items() if len(some) < len(results)]
        return [*shared, *self._remarks, *own, *self._ranking.notes]

    def _name(self, some: Sequence[tuple[str, Result]]) -> str:
        """Some results, for the start of a note."""
        labels, approaches = dict.fromkeys(label for label, _ in some), {r.approach for _, r in some}
        if len(approaches) > 1 or not (self.fits and self.posteriors):
            return listing(labels)
        noun, side = ("fit", self.fits) if "frequentist" in approaches else ("posterior", self.posteriors)
        if len(labels) == len(side) > 1:
            return f"All {noun}s"
        return f"{listing(labels)} {noun}{'s' * (len(labels) > 1)}"

    def plot(
        self,
        kind: str,
        *,
        models: Any = None,
        terms: Any = None,
        x: str | None = None,
        ax: Any = None,
    ) -> Any:
        """A matplotlib figure of some `models` (by label) and `terms`, against the column `x`, or drawn on `ax`.

        `kind` is "fit", "coefficients", "distributions", "residuals", "predictive", "weights", "outliers",
        "ranking", "nu", "trace", "pairs", "families" or "quantiles".
        """
        from robfit.plots import draw

        return draw(kind, self, models=models, terms=terms, x=x, ax=ax)

    def table(
        self,
        *,
        terms: str | Iterable[str] | None = None,
        labels: Mapping[str, str] | None = None,
        approach: str | None = None,
        errors: Errors | None = None,
        stars: bool = False,
    ) -> Table:
        """A table for a paper: models as columns, a standard error under each estimate, counts at the foot.

        Parameters
        ----------
        terms : list, optional
            The rows, in order. A factor stands for all its levels.
        labels : mapping, optional
            The names to show for terms and models.
        approach : "frequentist" or "bayesian", optional
            By default both, side by side.
        errors : optional
            As for `tidy`; by default each result's own.
        stars : bool
            Mark p-values under 0.05, 0.01 and 0.001.

        Examples
        --------
        >>> import robfit as rf
        >>> report = rf.compare("y ~ x", rf.datasets.load("outliers"), only="frequentist")
        >>> report.table(terms=["x"], labels={"x": "Dose"}).render("latex").splitlines()[0]
        '\\\\begin{tabular}{lrrrr}'
        """
        return paper_table(self, terms, labels, approach, errors, stars)

    @cached_property
    def _text(self) -> str:
        return to_text(report_document(self))

    @cached_property
    def _document(self) -> Document:
        return report_document(self, self._differences if self.both_ways else None)

    def render(self, format: str = "text") -> str:
        """The report as "text", "markdown", "latex", "html" (a page with its plots), "csv" or "json"."""
        check_choice("format", format, list(files.FORMATS.values()))
        writers = {
            "text": lambda: self._text,
            "markdown": lambda: to_markdown(self._document),
            "latex": lambda: to_latex(self._document),
            "html": lambda: html.to_page(self._document, html.draw_figures(self, self._document)),
            "csv": lambda: machine.to_csv(self),
            "json": lambda: machine.to_json(self),
        }
        return writers[format]().rstrip("\n") + "\n"

    def save(self, path: files.Target) -> None:
        """Write the report in the format of the suffix: .html, .md, .tex, .csv, .json or .txt.

        If that fails, a file that was there stays as it was.
        """
        files.save(path, self.render)

    def __repr__(self) -> str:
        return printable(self._text)

    def _repr_html_(self) -> str:
        return html.to_fragment(self._document)
