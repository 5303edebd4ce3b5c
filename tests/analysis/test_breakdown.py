"""When the MM fit joins a report."""

import numpy as np

import robfit as rf

STARS = "log.light ~ log.Te"


def joins(x, y, families=("normal",)):
    return "mm" in rf.compare("y ~ x", {"x": x, "y": y}, families=families, only="frequentist").fits


def test_a_gap_that_chance_explains_is_no_disagreement():
    rng = np.random.default_rng(1)
    assert sum(joins(rng.normal(size=(12, 2)), rng.standard_t(2, 12)) for _ in range(40)) <= 6


def test_a_small_gap_is_no_disagreement_however_significant():
    rng, x = np.random.default_rng(2), np.linspace(0, 1, 2000)
    y = rng.standard_normal(2000)
    # These rows tilt least squares by a fifth of the errors' SD, which is nine standard errors.
    y[-40:] += 6
    assert not joins(x, y)
    y[-40:] += 30
    assert joins(x, y)


def test_skew_moves_only_the_intercept():
    rng = np.random.default_rng(3)
    assert not joins(rng.uniform(size=1000), rng.lognormal(0, 1.2, 1000))


def test_mm_is_redundant_beside_a_model_that_agrees():
    data = rf.datasets.load("outliers")
    assert joins(data.x, data.y) and not joins(data.x, data.y, ["normal", "student_t"])


def test_mm_joins_a_model_that_agrees_if_rows_are_remote():
    rng, x = np.random.default_rng(4), np.linspace(0, 10, 60)
    y = x + rng.standard_normal(60)
    x[0] = 30
    report = rf.compare("y ~ x", {"x": x, "y": y}, families=["normal", "student_t"], only="frequentist")
    assert "MM fit disagrees with normal, as" in " ".join(report.notes)


def test_an_exact_fit_disagrees_with_any_other_plane():
    x = np.arange(1.0, 12)
    assert joins(x, [*3 * x[:-1], 500]) and not joins(x, 3 * x)


def test_a_plane_of_ties_is_no_disagreement():
    assert not joins(np.arange(20.0), [0] * 15 + [3, 1, 4, 1.5, 9])


def test_other_quantiles_and_formulas_are_not_compared():
    models = {"ols": rf.Model(STARS), "upper": rf.Model(STARS, family="quantile:0.9")}
    models["twice"] = rf.Model("I(2 * log.light) ~ log.Te")
    report = rf.compare(models, rf.datasets.load("stars"), only="frequentist")
    assert "MM fit disagrees with ols, as" in " ".join(report.notes)


def test_the_note_names_the_fits_with_a_constant_scale():
    models = {"ols": rf.Model(STARS), "varying": rf.Model(STARS, scale="~ I(log.Te > 4.45)")}
    report = rf.compare(models, rf.datasets.load("stars"), seed=1, ess=200)
    assert "MM fit disagrees with ols, as" in " ".join(report.notes)


def test_the_check_leaves_out_the_parts_of_a_subclass():
    class Own(rf.Model):
        pass

    report = rf.compare({"own": Own(STARS)}, rf.datasets.load("stars"), only="frequentist")
    assert type(report.resistant.model) is rf.Model and "mm" in report.fits
