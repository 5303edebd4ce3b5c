"""Figures as images inside a page."""

import base64
import io

from matplotlib.figure import Figure
from PIL import Image

_DPI = 140
_MOST_PIXELS = 1700


def to_image(figure: Figure) -> str:
    """A figure as a data URI: a PNG of 256 colours, whose size does not grow with the number of rows.

    Examples
    --------
    >>> to_image(Figure())[:22]
    'data:image/png;base64,'
    """
    raw, packed = io.BytesIO(), io.BytesIO()
    dpi = min(_DPI, _MOST_PIXELS / figure.get_figwidth())
    figure.savefig(raw, format="tiff", dpi=dpi, facecolor="white", transparent=False)
    with Image.open(raw) as image:
        image.convert("RGB").quantize(method=Image.Quantize.MEDIANCUT).save(packed, format="png")
    return "data:image/png;base64," + base64.b64encode(packed.getvalue()).decode("ascii")
