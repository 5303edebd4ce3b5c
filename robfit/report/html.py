"""A document as HTML: a page that needs no network, or a fragment for a notebook."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from robfit import __version__
from robfit.report.document import Document, Section, visible

_CAPTIONS = {
    "fit": "The fitted lines over the data.",
    "coefficients": "Each coefficient and its interval, by model.",
    "quantiles": "The coefficients across quantiles.",
    "distributions": "Each posterior over its frequentist sampling distribution.",
    "nu": "The profile likelihood of ν, with its prior and posterior.",
    "ranking": "The leave-one-out ranking.",
    "outliers": "The outlier map.",
    "weights": "The weight that each model gives each row.",
    "residuals": "Residual, scale-location and Q-Q checks.",
    "predictive": "Simulated responses against the observed ones.",
    "families": "The error families that were fitted.",
    "trace": "The sampler's traces.",
}


@cache
def _macros() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from markupsafe import Markup

    environment = Environment(
        loader=PackageLoader("robfit.report", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else visible(value),
    )
    return environment.get_template("page.html").module


def draw_figures(source: Any, document: Document) -> dict[str, tuple[str, str]]:
    """The image and caption of each plot that the document asks for and that applies to `source`."""
    from robfit import plots

    wanted = {kind for section in document.sections for kind in section.plots}
    kinds = [kind for kind in plots.kinds_for(source) if kind in wanted]
    return {kind: (plots.to_image(plots.draw(kind, source)), _CAPTIONS[kind]) for kind in kinds}


def to_page(document: Document, figures: Mapping[str, tuple[str, str]]) -> str:
    """A whole page, with its figures inside it."""
    return str(_macros().page(document, figures, __version__)).strip()


def to_fragment(document: Document) -> str:
    """The text and tables, with styles that reach nothing outside them."""
    return str(_macros().fragment(document, {})).strip()


def section_html(section: Section) -> str:
    """A section's table alone."""
    return str(_macros().lone_table(section)).strip()
