import msgspec
import numpy as np
import pandas as pd
from scipy.special import expit

import fedextend as fx

STRICT = {"aggregation": "masked", "policy": fx.Policy.strict()}
# The plain regression, as R would fit it.
AS_R = {"complete_rows": True, "curved": []}
PLAIN = AS_R | {"doubly_robust": False}


def hospitals(seed=0, sizes=(150, 220, 300)):
    """Three outcomes of a treatment, an arm, a dose and age, all of which differ by site."""
    rng, sites = np.random.default_rng(seed), {}
    for number, rows in enumerate(sizes):
        shift = rng.normal(0, 0.6)
        age = rng.normal(60 + 5 * shift, 10, rows)
        treated = rng.random(rows) < expit(shift + (age - 60) / 20)
        arm, dose = rng.choice(list("abc"), rows), rng.gamma(3, 1, rows)
        score = shift + 0.03 * (age - 60) + 0.5 * treated + 0.4 * (arm == "c") - 0.2 * (dose - 3)
        sites[f"s{number}"] = pd.DataFrame(
            {
                "age": age,
                "treated": np.where(treated, "yes", "no"),
                "arm": arm,
                "dose": dose,
                "level": 100 + 5 * score + rng.normal(0, 4, rows),
                "died": (rng.random(rows) < expit(score)) * 1,
                "visits": rng.poisson(np.exp(score / 2)),
            }
        )
    return sites


def pooled(sites):
    return pd.concat([rows.assign(site=name) for name, rows in sites.items()], ignore_index=True)


def with_terms(query, terms):
    rows = msgspec.structs.replace(query.rows, terms=tuple(terms))
    return msgspec.structs.replace(query, rows=rows)
