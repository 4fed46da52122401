"""The settings of a fit, and a paragraph on its methods."""

import json
from collections.abc import Sequence
from typing import Any

from fedextend.discovery.result import Learned
from fedextend.effects.result import Effect
from fedextend.errors import counted
from fedextend.reporting.study import by_type, total_rows
from fedextend.reporting.wording import in_words

_LONGEST_SETTING = 2000
_TESTS = {
    "FedGSq": "the G² test",
    "FedChiSq": "the chi-square test",
    "FedCMH": "a Cochran–Mantel–Haenszel test",
    "FedFisherZ": "Fisher's z test",
    "FedCopula": "a rank-based test combined over sites",
    "FedITCS": "the FedIT-CS test",
    "FedLRT": "a likelihood-ratio test",
}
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
    return f"ε = {_short(epsilon)}" + ("" if delta is None else f" and δ = {_short(delta)}")


def paragraph(learned: Learned, effects: Sequence[Effect]) -> str:
    """It says only what the result records."""
    settings, study = learned.settings, learned.study
    sentences = [_data(learned), _search(learned), _knowledge(settings.get("expert_knowledge"))]
    if study and any(site.filled or site.guarded for site in study.sites):
        sentences.append(_gaps(learned))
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


def _search(learned: Learned) -> str:
    settings = learned.settings
    level = f" at level {settings['alpha']}" if "alpha" in settings else ""
    if (depth := settings.get("max_cond_vars")) is not None:
        level += f", given at most {counted(depth, 'variable')}"
    by_votes = settings.get("evidence") == "votes"
    call = str(settings.get("ci_test"))
    test = _TESTS.get(call.partition("(")[0], call) + " (stratified by site)" * ("stratif" in call)
    if learned.method == "FedBOSS":
        by_site = any(effect.differs for effect in learned.site_effects)
        return (
            "An equivalence class of causal graphs was learned by best order score search (Andrews "
            "et al., 2023) on the sites' summed cross-products, with the Bayesian information "
            f"criterion (penalty {_short(settings.get('penalty', 1))})."
            + " Variables that differed by site had an intercept for each site." * by_site
            + " Curved terms were allowed where they improved it." * bool(settings.get("curved"))
        )
    if learned.method == "FedCSL":
        combined = (
            "edges and directions were chosen by weighted votes"
            if by_votes
            else "the graph was then searched by the BDeu score on summed counts"
        )
        return (
            "A directed acyclic graph was learned by FedCSL (Guo et al., 2024): each site found "
            f"neighbours by G² tests{level}, and {combined}."
        )
    if learned.method == "FedPC":
        how = "votes on each site's own G² tests (Huang et al., 2023)" if by_votes else test
        return f"An equivalence class of causal graphs was learned by PC-stable, with {how}{level}."
    if learned.graph_type == "pag":
        return f"A partial ancestral graph was learned by {learned.method}, with {test}{level}."
    return f"The graph was learned by {learned.method}."


def _knowledge(stated: Any) -> str:
    things = {
        "tiers": "ordered tier",
        "forbidden": "forbidden edge",
        "required": "required edge",
        "search_space": "candidate edge",
    }
    parts = [counted(len(stated[key]), things[key]) for key in things if (stated or {}).get(key)]
    return f"Background knowledge gave {in_words(parts)}." if parts else ""


def _gaps(learned: Learned) -> str:
    if learned.settings.get("missing") == "level":
        return "A missing value of a categorical variable counted as a level of its own."
    if budget_of(learned):
        return ""
    if learned.method == "FedBOSS" or "FedLRT" in str(learned.settings.get("ci_test")):
        return "Any missing values were handled by expectation–maximisation, as missing at random."
    return "Each test or score used the records that were complete for its variables."


def _short(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, int | float) else str(value)
