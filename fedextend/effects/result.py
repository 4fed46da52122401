"""An estimated effect, and the forms in which it can be had."""

import html
from typing import Any

import msgspec
import pandas as pd

from fedextend.caveats import caveat_table
from fedextend.effects import wording
from fedextend.effects.parts import UNKNOWN, Balance, CurvePoint, Interval
from fedextend.effects.record import EffectRecord
from fedextend.figures import number


class Effect(EffectRecord, frozen=True):
    """The effect of an exposure on an outcome, as :func:`estimate_effect` gives it.

    Attributes
    ----------
    status : {"estimated", "no path", "open", "not identified"}
        Unless it is "estimated", the single figures below are NaN and `reason` says why. With "no
        path" the graph alone says that there is no effect, so `estimate` is 0, or a ratio of 1.
    measure : {"mean difference", "risk difference", "odds ratio", "rate ratio", "hazard ratio"}
    event, reference
        The values of the outcome that are the event, and the level of the exposure that the others
        are compared with. None where there is none.
    comparison : str
        What is compared. Of an exposure with several levels, the single figures compare the
        first other one with the reference, and `contrasts` has them all.
    estimate, ci, pvalue
        In that measure: the effect, its 95% interval as (low, high), and the p-value of none.
    ci_over_graphs : tuple
        With a graph from FedBOSS or from FedCSL on counts: a 95% interval that also counts the
        uncertainty of the graph. Else NaN.
    leans_on : DataFrame
        The arrows that only the data directed and that matter most: `source`, `target`, their
        `probability`, and the `estimate_otherwise`, were each reversed or absent.
    e_value, robustness_value : float
        How strong a hidden common cause must be to explain away a ratio, or a mean difference.
    odds_ratio, odds_ratio_ci, risk_ratio, risk_ratio_ci
        For a binary outcome. The odds ratio is conditional on the adjustment set and the site.
    n : int
        The rows that were used, imputed ones included.
    target : {"all", "exposed", "overlap"}
        Whose effect this is: everyone's, the exposed people's, or that of the people who could
        have had either level.
    balance : DataFrame
        Each `term`'s standardised difference between a `level` and the reference, `before` and
        `after` weighting by the propensity. It is empty if no propensity was fitted.
    random_effects
        With three sites or more: the `estimate` and `ci` of the mean over a population of sites,
        the `prediction` for one more, and `tau`. They are of the model's mean difference or ratio.
    adjusted_for : list of str
        Besides the site.
    heterogeneity_pvalue, i_squared : float
        Whether the effect, or else its odds ratio, differs by site, and the share of its spread
        that is beyond chance.
    contrasts, possible, per_site, caveats_ : DataFrame
        A row for each comparison; for each estimate that the graph allows; for each site whose
        own estimate may be shown; for each doubt.
    arms, curves : DataFrame
        For each level of the exposure: its people, and their risk, mean or rate. And over time, the
        cumulative incidence `risk` with its `low` and `high`, the `survival`, and who is `at_risk`.
    subgroups, subgroup_pvalue
        With `by`: a table of the effect in each subgroup, and the p-value of their difference.
        `difference` compares each with the first: for ratios, it is the ratio of the two.
    """

    @property
    def leans_on(self) -> pd.DataFrame:
        single = [leaning for leaning in self.leanings if len(leaning.arrows) == 1]
        rows = [(*s.arrows[0], s.probability, s.estimate, s.change, s.adjusted_for) for s in single]
        columns = ["source", "target", "probability", "estimate_otherwise", "otherwise"]
        table = pd.DataFrame(rows, columns=[*columns, "adjusted_for"])
        if self.measure == "risk difference":
            ratios = (leaning.contrast and leaning.contrast.odds_ratio for leaning in single)
            table["odds_ratio_otherwise"] = [(ratio or UNKNOWN).estimate for ratio in ratios]
        return table

    @property
    def contrasts(self) -> pd.DataFrame:
        settled = self._only.contrasts if self.status == "estimated" else ()
        return _table([(contrast,) for contrast in settled])

    @property
    def possible(self) -> pd.DataFrame:
        rows = [(e.assuming, e.adjusted_for, e.n, c) for e in self.estimates for c in e.contrasts]
        table = _table(rows, "assuming", "adjusted_for", "n")
        by_graph = [estimate.by_graph for estimate in self.estimates for _ in estimate.contrasts]
        table.loc[by_graph, "estimate"] = float(self.is_ratio)
        return table

    @property
    def per_site(self) -> pd.DataFrame:
        return _table([*map(msgspec.structs.astuple, self._only.by_site)], "site", "n")

    @property
    def caveats_(self) -> pd.DataFrame:
        return caveat_table(self.caveats)

    @property
    def arms(self) -> pd.DataFrame:
        arms, columns = self._only.arms, ["level", "n", "observed", "adjusted"]
        if any(arm.clusters for arm in arms):
            columns.append("clusters")
        table = pd.DataFrame(map(msgspec.structs.asdict, arms), columns=columns)
        return table.astype({"adjusted": float})

    def __eq__(self, other: object) -> bool:
        """The traffic is no part of a result: it depends on the sums' mode and on earlier work."""
        if not isinstance(other, Effect):
            return NotImplemented
        names = (name for name in self.__struct_fields__ if name != "asked")
        return all(getattr(self, name) == getattr(other, name) for name in names)

    @property
    def balance(self) -> pd.DataFrame:
        rows = map(msgspec.structs.astuple, self._only.balance)
        return pd.DataFrame(rows, columns=Balance.__struct_fields__)

    @property
    def curves(self) -> pd.DataFrame:
        arms = self._only.arms
        rows = [(arm.level, *msgspec.structs.astuple(point)) for arm in arms for point in arm.curve]
        table = pd.DataFrame(rows, columns=["level", *CurvePoint.__struct_fields__])
        table = table.astype(dict.fromkeys(["survival", "risk", "low", "high"], float))
        # Files before version 3 have the survival alone.
        return table.fillna({"risk": 1 - table["survival"]})

    @property
    def subgroups(self) -> pd.DataFrame:
        pairs = [(group, each) for group in self.by_level for each in group.estimate.contrasts]
        table = _table([(g.level, g.estimate.n, each) for g, each in pairs], "level", "n")
        gaps = [(self.against_first_subgroup(*pair) or UNKNOWN).points for pair in pairs]
        columns = ["difference", "difference_low", "difference_high"]
        return table.join(pd.DataFrame(gaps, columns=columns))

    def sentences(self) -> list[str]:
        """The result in words, without its caveats. The first is a heading."""
        return wording.sentences(self)

    def __repr__(self) -> str:
        caveats = (f"Caveat: {caveat.message}" for caveat in self.caveats)
        return "\n".join([*self.sentences(), *caveats])

    def _repr_html_(self) -> str:
        heading, *rest = map(html.escape, repr(self).splitlines())
        sites = (
            self.per_site.to_html(index=False, float_format=number) if self._only.by_site else ""
        )
        body = "".join(f"<p>{line}</p>" for line in rest)
        return f"<div><p><b>{heading}</b></p>{body}{sites}</div>"


def _table(rows: list[Any], *leading: str) -> pd.DataFrame:
    """A row has its `leading` values and then a contrast. Only ratios that occur get columns."""
    records = []
    for *head, contrast in rows:
        record = dict(zip(leading, head, strict=True), comparison=contrast.comparison)
        record |= msgspec.structs.asdict(contrast.main)
        for name in ("odds_ratio", "risk_ratio"):
            if ratio := getattr(contrast, name):
                record.update(zip([name, f"{name}_low", f"{name}_high"], ratio.points, strict=True))
        records.append(record)
    empty = [*leading, "comparison", *Interval.__struct_fields__]
    return pd.DataFrame(records, columns=None if records else empty)
