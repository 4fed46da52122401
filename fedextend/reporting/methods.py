"""The settings of a fit, and a paragraph on its methods."""

import json
from collections.abc import Sequence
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
from fedextend.reporting.effect_methods import effect_sentences
from fedextend.reporting.study import by_type, total_rows
from fedextend.reporting.wording import in_words

_LONGEST_SETTING = 2000
_ROLES = {
    "cluster": "Rows with the same {} were treated as one cluster.",
    "weights": "Rows were weighted by {}.",
    "survival": "Censored times entered the search as martingale residuals.",
    "count": "Each row stood for the number of people in {}.",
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
    hidden = "" if learned.graph_type == "pag" else "no unmeasured common causes, "
    sentences.append(
        f"A causal reading of the graph assumes {hidden}no feedback, and that every direct effect "
        "shows as a dependence (Spirtes et al., 2000)."
    )
    sentences += effect_sentences(effects)
    if study and not study.served:
        sentences.append("The federation was simulated on one computer, which held all the tables.")
    elif not learned.is_bare:
        sentences += ["The sites sent only aggregate statistics.", who_saw_it(learned, effects)]
    if budget := budget_of(learned, effects):
        sentences.append(
            f"Noise was added for differential privacy (Dwork et al., 2006), within {budget}."
        )
    return " ".join(filter(None, sentences))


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
    software = f"fedextend {learned.package_version}"
    text = f"We learned a causal graph of {variables}{where} with {software}."
    if left_out:
        text += f" Its search left out {counted(len(left_out), 'further site')} as too small."
    return text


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
            "Any missing values were handled by expectation–maximisation (Dempster et al., 1977), "
            "as missing at random."
        )
    if learned.settings.get("missing") != "category":
        return others
    text = "A missing value of a categorical variable counted as a level of its own."
    if learned.study and "continuous" in learned.study.types:
        text += f" As for continuous variables: {others[0].lower()}{others[1:]}"
    return text
