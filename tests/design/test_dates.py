from datetime import time

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import robfit as rf
from robfit import RobfitError

DATES = pd.date_range("2024-01-06", periods=12, freq="5D")
DAYS = np.arange(19728, 19788, 5)  # as.numeric(as.Date("2024-01-06")) is 19728
MONTHLY = [f"01/{month:02}/2024" for month in range(1, 13)]


@pytest.mark.parametrize(
    "spelling",
    [
        *[
            "%Y-%m-%d",
            "%Y/%m/%d",
            "%Y.%m.%d",
            "%Y年%m月%d日",
            "%d/%m/%Y",
            "%m/%d/%Y",
            "%d.%m.%Y",
            "%d-%m-%Y",
            "%m/%d/%y",
            "%d.%m.%y",
        ],
        *["%d %b %Y", "%d-%b-%y", "%d%b%Y", "%B %d, %Y", "%A, %d %B %Y", "%dth %B %Y", "%Y-%m-%dT%H:%M:%SZ"],
        *["%Y-%m-%d %H:%M:%S.000", "%m/%d/%Y %I:%M %p", "%d%b%Y:%H:%M:%S"],
        *["%Y-%m-%d %H:%M:%S EST", "%d %b %Y %H:%M CEST", "%m/%d/%Y %I %p"],
    ],
)
def test_dates_as_text_count_days(spelling, t, read, design, ols):
    frame = t.assign(x=DATES.strftime(spelling))
    for data in (frame, read(frame.to_csv(index=False)), read(frame.to_csv(index=False, sep=";", decimal=","))):
        assert design("y ~ x", data).location.matrix[:, 1].tolist() == DAYS.tolist()
    assert ols("y ~ x", frame)[1] == approx(0.4017483, abs=1e-7)


def test_times_offsets_gaps_and_mixed_spellings(design):
    cells = ["1970-01-02 06:00", "2 Jan 1970 6:00 PM", "1970-01-03T02:00+02:00", pd.Timestamp("1970-01-05"), "NA", None]
    built = design("y ~ x", {"y": range(6), "x": pd.Series(cells, dtype=object)})
    assert built.location.matrix[:, 1].tolist() == [1.25, 1.75, 2, 4]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (MONTHLY, r"'01/02/2024' in row 1.*2024-02-01 or 2024-01-02.*'%d/%m/%Y'.*'%m/%d/%Y'"),
        ([cell.replace("/", ".") for cell in MONTHLY], "ambiguous.*'%d.%m.%Y'"),
        (DATES.strftime("%y-%m-%d"), "ambiguous.*'%d-%m-%y'.*'%y-%m-%d'"),
        (DATES.strftime("%y/%m/%d"), "ambiguous.*'%d/%m/%y'.*'%y/%m/%d'"),
        *[
            (DATES.strftime(spelling), "'x' holds dates.*as.Date")
            for spelling in ("%d/%m/%Y %H.%M", "%F %T Europe/Rome", "%a %b %d %T %Y")
        ],
        *[
            ([*DATES[1:].strftime("%F"), bad], f"'x' holds dates, but has '{bad}' in row 11")
            for bad in ("2024-02-30", "soon", "45000")
        ],
        ([*DATES[1:].strftime("%d/%m/%Y"), "01/13/2024"], "has '01/13/2024' in row 11"),
    ],
)
def test_an_ambiguous_or_bad_date_is_quoted(cells, message, t, design):
    with pytest.raises(RobfitError, match=message):
        design("y ~ x", t.assign(x=cells))


def test_the_advice_on_ambiguous_dates_works(t, design):
    data = t.assign(x=MONTHLY)
    assert design("y ~ as.Date(x, format = '%m/%d/%Y')", data).location.matrix[:, 1].tolist() == [*range(19723, 19735)]
    assert len(design("y ~ factor(x)", t.assign(x=MONTHLY[:3] * 4)).location.names) == 3


@pytest.mark.parametrize("levels", [["2010-11", "2011-12"], ["May", "June"], ["1-2", "3-10"]])
def test_what_only_resembles_a_date_is_a_level(levels, t, design):
    assert design("y ~ x", t.assign(x=levels * 6)).location.matrix[:, 1].sum() == 6


def test_new_dates_are_read_in_the_order_of_the_fitted_ones(t, design):
    terms = design("y ~ x", t.assign(x=DATES.strftime("%m/%d/%Y"))).location
    for new in ("01/02/2024", "2024-01-02", pd.Timestamp("2024-01-02")):
        assert terms.evaluate(pd.DataFrame({"x": [new]})).tolist() == [[1, 19724]]
    with pytest.raises(RobfitError, match="'13/02/2024'"):
        terms.evaluate(pd.DataFrame({"x": ["13/02/2024"]}))


@pytest.mark.parametrize(
    ("fitted", "new", "message"),
    [
        (DATES, DATES.astype("int64"), "dates in the fit, and holds numbers"),
        (DATES, DAYS, "dates in the fit, and holds numbers"),
        (DATES.strftime("%F"), [20240106.0], "dates in the fit, and holds numbers"),
        (DATES, DATES - DATES[0], "dates in the fit, and holds durations"),
        (DATES - DATES[0], [86400], "durations in the fit, and holds numbers"),
        (DAYS, DATES, "numbers in the fit, and holds dates"),
        (DAYS, ["2024-01-06"], "numbers in the fit, and holds dates"),
    ],
)
def test_a_column_keeps_its_type_at_prediction(fitted, new, message, t):
    fit = rf.Model("y ~ x").fit(t.assign(x=fitted))
    with pytest.raises(RobfitError, match=f"'x' held {message}"):
        fit.predict({"x": new})


def test_a_designs_own_frame_and_an_empty_column_can_be_predicted(t, design):
    built = design("y ~ x", t.assign(x=DATES))
    assert built.location.evaluate(built.frame)[:, 1].tolist() == DAYS.tolist()
    assert np.isnan(built.location.evaluate(pd.DataFrame({"x": [np.nan]}))).all()


def test_hours_without_minutes_and_times_of_day(design):
    hours = {"y": range(3), "x": ["1970-01-01 6 AM", "1970-01-01 12 PM", "1970-01-01 6pm"]}
    times = {"y": range(4), "x": [time(6), time(12), None, time(18)]}
    for data in (hours, times):
        assert design("y ~ x", data).location.matrix[:, 1].tolist() == [0.25, 0.5, 0.75]
