"""The settings of a fit, and a paragraph on its methods."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from fedextend import catalogue
from fedextend.caveats import of_kind
from fedextend.discovery.estimator import Account
from fedextend.discovery.hosted import HostedSearch
from fedextend.discovery.registry import method_of
from fedextend.discovery.result import Learned
from fedextend.effects.result import Effect
from fedextend.errors import counted
from fedextend.reporting.disclosure import budget_of, who_saw_it
from fedextend.reporting.study import by_type, total_rows
from fedextend.reporting.wording import in_words

_LONGEST_SETTING = 2000
_MODELS = {
    "mean difference": "linear regression",
    "risk difference": "logistic regression",
    "odds ratio": "proportional-odds regression",
    "rate ratio": "Poisson regression",
    "hazard ratio": "Cox regression with a baseline hazard for each site",
}
_ROLES = {
    "cluster": "Rows with the same {} were treated as one cluster.",
    "weights": "Rows were weighted by {}.",
    "survival": "Censored times entered the search as martingale residuals.",
}


def settings_of(learned: Learned) -> list[tuple[str, str]]:
    def written(value: Any) -> str:
        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            value = ", ".join(value) or None
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        if len(text) > _LONGEST_SETTING:
            return f"{text[:_LONGEST_SETTING]} …"
        return "none" if value is None else text

    return [(name, written(value)) for name, value in learned.settings.items()]


def paragraph(learned: Learned, effects: Sequence[Effect]) -> str:
    """It says only what the result records."""
    settings, study = learned.settings, learned.study
    account = (method_of(learned.method) or HostedSearch).describe(learned)
    sentences = [_data(learned), account.sentence, _knowledge(settings.get("expert_knowledge"))]
    if study and any(site.filled or site.guarded for site in study.sites):
        sentences.append(_gaps(learned, account))
    roles = settings.get("roles", {})
    sentences += [text.format(roles[role]) for role, text in _ROLES.items() if role in roles]
    if settings.get("bins"):
        sentences.append("Continuous variables were cut into levels.")
    if resamples := settings.get("n_resamples"):
        refits = counted(resamples, "refit")
        drawn = account.fills_missing and study and any(site.guarded for site in study.sites)
        basis = "resamples drawn from the summary" if drawn else "80% of each site's rows"
        sentences.append(f"Stability was assessed by {refits} on {basis}.")
    if learned.draws:
        sentences.append("Probabilities of edges came from graphs drawn from the posterior.")
    if study and not study.served:
        sentences.append("The sites' tables were held apart within one process.")
    elif not learned.is_bare:
        sentences.append("The sites sent aggregate statistics.")
    sentences.append(who_saw_it(learned, effects))
    if budget := budget_of(learned, effects):
        sentences.append(f"The sites added noise for differential privacy, with {budget}.")
    hidden = "" if learned.graph_type == "pag" else "no unmeasured common causes, "
    sentences.append(
        f"A causal reading assumes {hidden}no feedback, and that every direct effect shows as a "
        "dependence."
    )
    return " ".join(filter(None, [*sentences, *_effects(effects, bool(budget))]))


def _effects(effects: Sequence[Effect], private: bool) -> Iterator[str]:
    fitted = [effect for effect in effects if effect.n]
    if not fitted:
        return
    estimates = [estimate for effect in fitted for estimate in effect.estimates]
    if private and not any(estimate.budget for estimate in estimates):
        yield (
            "Effects were straight-line fits to the noisy summary, with missing values taken as "
            "completely at random."
        )
    else:
        models = in_words(dict.fromkeys(map(_model_of, fitted)))
        yield f"Effects were estimated by {models}."
        if private:
            yield "Each person's part in them was bounded, and the errors count the privacy noise."
        if private and any(effect.measure == "hazard ratio" for effect in fitted):
            yield "The baseline hazard was taken as constant within intervals."
        if any(estimate.doubly_robust for estimate in estimates):
            yield (
                "For an exposure with levels, means and risks came from a regression that was also "
                "weighted by the propensity score, and were averaged over the population named "
                "with each."
            )
        yield (
            "Missing values were imputed ten times at the sites, from a normal model, and the "
            "intervals count that."
            if any(estimate.imputed for estimate in estimates)
            else "Each used its complete records."
        )
    compared = any(estimate.compares_sites for estimate in estimates)
    yield "They were adjusted for the covariates given with each, and for the site" + (
        " unless the exposure was set by site." if compared else "."
    )
    if any(estimate.clusters for estimate in estimates):
        yield "Standard errors were cluster-robust."
    if any(effect.over_graphs for effect in effects):
        yield "Only the intervals over graphs count the uncertainty of the graph."
    else:
        yield "Their 95% intervals do not count the uncertainty of the graph."


def _model_of(effect: Effect) -> str:
    if effect.matched:
        return "conditional logistic regression"
    return (
        f"cause-specific {_MODELS[effect.measure]}" if effect.competing else _MODELS[effect.measure]
    )


def _data(learned: Learned) -> str:
    if learned.is_bare:
        return ""
    variables, where = counted(len(learned.variables), "variable"), ""
    if sites := learned.settings.get("sites"):
        where = f" at {counted(len(sites), 'site')}"
    if study := learned.study:
        groups = by_type(study, learned.variables)
        kinds = in_words(f"{len(names):,} {kind}" for kind, names in groups.items())
        variables += f" ({kinds if len(groups) > 1 else 'all ' + in_words(groups)})"
        if rows := total_rows(learned):
            where = f" from {rows} records{where}"
    left_out = {site for c in of_kind(learned.caveats, catalogue.SITE_LEFT_OUT) for site in c.sites}
    rest = (
        f" We left out {counted(len(left_out), 'further site')} as too small." if left_out else ""
    )
    return f"We analysed {variables}{where} with fedextend {learned.package_version}.{rest}"


def _knowledge(stated: Any) -> str:
    things = {
        "tiers": "ordered tier",
        "forbidden": "forbidden edge",
        "required": "required edge",
        "search_space": "candidate edge",
        "randomised": "randomised variable",
    }
    parts = [counted(len(stated[key]), things[key]) for key in things if (stated or {}).get(key)]
    return f"Background knowledge gave {in_words(parts)}." if parts else ""


def _gaps(learned: Learned, account: Account) -> str:
    if budget_of(learned):
        return "Any missing values were taken as missing completely at random."
    others = account.on_missing or "Each test or score used the records that were complete for it."
    if account.fills_missing:
        others = (
            "Any missing values were handled by expectation–maximisation, as missing at random."
        )
    if learned.settings.get("missing") != "category":
        return others
    text = "A missing value of a categorical variable counted as a level of its own."
    if learned.study and "continuous" in learned.study.types:
        text += f" As for continuous variables: {others[0].lower()}{others[1:]}"
    return text
