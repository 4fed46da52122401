"""The settings of a fit, and a paragraph on its methods."""

import json
from collections.abc import Sequence
from typing import Any

from fedextend.discovery.estimator import Account, FederatedEstimator, briefly
from fedextend.discovery.registry import method_of
from fedextend.discovery.result import Learned
from fedextend.effects.result import Effect
from fedextend.errors import counted
from fedextend.reporting.study import by_type, total_rows
from fedextend.reporting.wording import in_words

_LONGEST_SETTING = 2000
_NOT_HIDDEN = {"SiteMoments": "training moments", "OwnEffects": "effects"}
_SUMS = {
    "plain": "The coordinator saw each site's own statistics",
    "masked": "The statistics were summed under pairwise masks, so the coordinator saw only totals",
    "paillier": "The statistics were summed under Paillier encryption, so the coordinator saw only "
    "totals",
}


def settings_of(learned: Learned) -> list[tuple[str, str]]:
    def written(value: Any) -> str:
        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            value = ", ".join(value) or None
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        cut = len(text) > _LONGEST_SETTING
        return "none" if value is None else text[:_LONGEST_SETTING] + " …" * cut

    return [(name, written(value)) for name, value in learned.settings.items()]


def sums_of(learned: Learned) -> str:
    """A sentence on who saw what. It claims no protection that the sums did not give."""
    settings, study = learned.settings, learned.study
    if (aggregation := settings.get("aggregation")) not in _SUMS:
        return ""
    if len(settings.get("sites", ())) == 1:
        return "With one site, the totals are that site's own statistics."
    asked = {query for own in (study.asked if study else ()) for query in own.queries}
    shown = in_words(what for query, what in _NOT_HIDDEN.items() if query in asked)
    exception = f", apart from each site's own {shown}" if shown else ""
    return _SUMS[aggregation] + exception * (aggregation != "plain") + "."


def budget_of(learned: Learned) -> str:
    epsilon, delta = learned.settings.get("epsilon"), learned.settings.get("delta")
    if epsilon is None:
        return ""
    return f"ε = {briefly(epsilon)}" + ("" if delta is None else f" and δ = {briefly(delta)}")


def paragraph(learned: Learned, effects: Sequence[Effect]) -> str:
    """It says only what the result records."""
    settings, study = learned.settings, learned.study
    account = (method_of(learned.method) or FederatedEstimator).describe(learned)
    sentences = [_data(learned), account.sentence, _knowledge(settings.get("expert_knowledge"))]
    if study and any(site.filled or site.guarded for site in study.sites):
        sentences.append(_gaps(learned, account))
    if settings.get("bins"):
        sentences.append("Continuous variables were cut into levels.")
    if resamples := settings.get("n_resamples"):
        refits = counted(resamples, "refit")
        sentences.append(f"Stability was assessed by {refits} on 80% of each site's rows.")
    if study and not study.served:
        sentences.append("The sites' tables were held apart within one process.")
    else:
        sentences.append("The analysis used aggregate statistics, and no individual records.")
    sentences.append(sums_of(learned))
    if budget := budget_of(learned):
        sentences.append(f"The sites added noise for differential privacy, with {budget}.")
    hidden = "" if learned.graph_type == "pag" else "no unmeasured common causes, "
    sentences.append(
        f"A causal reading assumes {hidden}no feedback, and that every direct effect shows as a "
        "dependence."
    )
    if effects:
        sentences.append(
            "Effects were estimated by regression, adjusted for the site and the covariates given "
            "with each. Their 95% intervals do not count the uncertainty of the graph."
        )
    return " ".join(filter(None, sentences))


def _data(learned: Learned) -> str:
    variables, where = counted(len(learned.variables), "variable"), ""
    if sites := learned.settings.get("sites"):
        where = f" at {counted(len(sites), 'site')}"
    if study := learned.study:
        groups = by_type(study, learned.variables)
        kinds = in_words(f"{len(names):,} {kind}" for kind, names in groups.items())
        variables += f" ({kinds if len(groups) > 1 else 'all ' + in_words(groups)})"
        if rows := total_rows(study):
            where = f" from {rows} records{where}"
    left_out = {site for c in learned.caveats if c.kind == "site_left_out" for site in c.sites}
    rest = f" We left out {counted(len(left_out), 'further site')} as too small." * bool(left_out)
    return f"We analysed {variables}{where} with fedextend {learned.package_version}.{rest}"


def _knowledge(stated: Any) -> str:
    things = {
        "tiers": "ordered tier",
        "forbidden": "forbidden edge",
        "required": "required edge",
        "search_space": "candidate edge",
    }
    parts = [counted(len(stated[key]), things[key]) for key in things if (stated or {}).get(key)]
    return f"Background knowledge gave {in_words(parts)}." if parts else ""


def _gaps(learned: Learned, account: Account) -> str:
    if learned.settings.get("missing") == "category":
        return "A missing value of a categorical variable counted as a level of its own."
    if budget_of(learned):
        return ""
    if account.fills_missing:
        return "Any missing values were handled by expectation–maximisation, as missing at random."
    return "Each test or score used the records that were complete for its variables."
