"""The four standard models and their LOO scores, as a Bambi user would write them."""

import json
import sys
from importlib.metadata import version

import arviz as az
import bambi as bmb
import pandas as pd

path, formula, scale, seed = sys.argv[1:]
data = pd.read_csv(path)
models = {
    "normal": bmb.Model(formula, data),
    "student_t": bmb.Model(formula, data, family="t"),
    "laplace": bmb.Model(formula, data, family="laplace"),
    "normal_scale": bmb.Model(bmb.Formula(formula, f"sigma {scale}"), data),
}
elpd = {}
for name, model in models.items():
    trace = model.fit(
        inference_method="nutpie",
        tune=300,
        draws=1000,
        chains=2,
        cores=2,
        random_seed=int(seed),
        progressbar=False,
    )
    model.compute_log_likelihood(trace)
    elpd[name] = float(az.loo(trace).elpd)
print(json.dumps([elpd, {name: version(name) for name in ("bambi", "nutpie", "pymc", "arviz")}]))
