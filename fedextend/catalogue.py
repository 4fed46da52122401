"""Every kind of caveat: its severity, its meaning and its remedy.

A `stop` also says which fits it harms. The manual's tables and the report's advice come from
here. A kind is called to make a caveat.
"""

from fedextend.caveats import KINDS as KINDS
from fedextend.caveats import Topic, kind, stop

# The report and the manual give the topics in this order, each with what a reader is to conclude.
_LEFT_OUT = Topic(
    "Sites left out",
    "The results describe only the sites that took part. Ask how the others differ.",
)
_VISITS = Topic(
    "Repeated visits or groups",
    "Do not rely on the edges or intervals. Ask for an analysis that allows for the repeats.",
)
_WEIGHTS = Topic(
    "Sampling weights",
    "The results describe the sample, not the population. Ask for a weighted analysis.",
)
_CENSORING = Topic(
    "Censored times", "Do not rely on results for these columns. Ask for a survival analysis."
)
_SUSPECT = Topic(
    "Suspect values",
    "Results for these variables may be false. Ask the sites to check their values and units.",
)
_READ = Topic(
    "How values were read",
    "Check that this is what was meant. Rare or merged levels have no result of their own.",
)
_SKEWED = Topic("Skewed variables", "Their edges show relative changes. No action is needed.")
_REPEATED = Topic(
    "Repeated information",
    "Copies hide true edges, or overstate the evidence. Ask for an analysis without them.",
)
_MISSING = Topic(
    "Missing values",
    "The results can be biased if the reason that a value is missing depends on that value or on "
    "the outcome. Ask why they are missing.",
)
_UNSEEN = Topic(
    "Edges that may be missing",
    "For these variables, the lack of an edge is no evidence that there is none.",
)
_FALSE = Topic("Edges that may be false", "Treat these edges as leads, to be checked in more data.")
_KNOWLEDGE = Topic(
    "Background knowledge was mishandled",
    "Some edges or arrows may be false. Ask for a fit by the method that is named below.",
)
_ROUGH = Topic(
    "Rough probabilities", "Take these arrows as uncertain, whatever probability is shown."
)
_NOISE = Topic("Privacy noise", "Weak links cannot be seen, so the lack of an edge says little.")
_CONFOUNDING = Topic(
    "Confounding", "Read this as an association, unless the exposure was randomised."
)
_ON_THE_GRAPH = Topic(
    "The effect rests on the graph",
    "Check the variables that it adjusts for against what you know of their order in time.",
)
_NO_SINGLE = Topic(
    "No single effect",
    "Do not quote one figure. Ask an expert to settle the arrows named with the effect.",
)
_LITTLE = Topic(
    "Little information",
    "The estimate and its interval are rough. Do not rely on a borderline result.",
)
_MISFIT = Topic(
    "The model fits badly",
    "The estimate or its interval may be off. Ask for the model that is named below.",
)
_PART = Topic(
    "Curves from part of the study",
    "Where the curves and the hazard ratio disagree, go by the hazard ratio.",
)
_OVER_TIME = Topic(
    "Survival over time", "Read the hazard ratio together with the curves, and neither alone."
)

SITE_LEFT_OUT = kind(
    "site_left_out",
    _LEFT_OUT,
    "A site was too small for its own policy, so the result rests on the others.",
    "Merge it with another site.",
    "warning",
)
ROWS_LOST = stop(
    "rows_lost",
    _LEFT_OUT,
    "Rules on size leave out sites with over a tenth of the rows.",
    "Merge small sites, or name them in `without`.",
    of_all_rows=True,
)
UNDECLARED_CLUSTER = stop(
    "undeclared_cluster",
    _VISITS,
    "The table seems to have several rows for a person.",
    "Declare `cluster`.",
    of_all_rows=True,
)
UNDECLARED_MATCHING = stop(
    "undeclared_matching",
    _VISITS,
    "The table seems to have cases and controls in matched sets.",
    "Declare `matched`.",
    of_all_rows=True,
)
UNDECLARED_WEIGHTS = stop(
    "undeclared_weights",
    _WEIGHTS,
    "A column looks like sampling weights.",
    "Declare `weights`.",
    of_all_rows=True,
)
UNDECLARED_COUNT = stop(
    "undeclared_count",
    _WEIGHTS,
    "The table seems to have a row for each cell, with its number of people.",
    "Declare `count`.",
    of_all_rows=True,
)
UNDECLARED_SURVIVAL = stop(
    "undeclared_survival", _CENSORING, "A time stands beside an event flag.", "Declare `survival`."
)
UNCLEAR_EVENT = stop(
    "unclear_event",
    _CENSORING,
    "The name or the codes of a flag leave doubt about who had the event, or it has a third level.",
    "Name the level as `event`, and any that rule it out as `competing`.",
)
MISSING_TIMES = stop(
    "missing_times",
    _CENSORING,
    "Whether a time is missing depends on the event, as when survivors have none.",
    "Give everyone a time.",
)
STRAY_VALUES = stop(
    "stray_values",
    _SUSPECT,
    "A few values lie far from all others, as typos do. Tests on ranks or levels still run.",
    "Mend the cells, or give a `range`.",
    harms=("values",),
)
MISSING_CODE = stop(
    "missing_code",
    _SUSPECT,
    "A number such as 999, -9 or 0 stands apart from a column's other values.",
    "List it under `missing`.",
)
OTHER_UNIT = stop(
    "other_unit",
    _SUSPECT,
    "A site seems to use another unit. Tests on ranks still run.",
    "Convert it in the site's file.",
    harms=("tables", "values"),
)
OTHER_WEIGHTS = stop(
    "other_weights",
    _SUSPECT,
    "A site's sampling weights are on another scale.",
    "Rescale them in the site's file.",
)
OTHER_CODES = stop(
    "other_codes",
    _SUSPECT,
    "Sites code a column differently, as 0/1 and 1/2.",
    "Recode it in a site's file.",
)
CONSTANT_AT_SITE = stop(
    "constant_at_site",
    _SUSPECT,
    "A measurement has one value at a site, and varies elsewhere.",
    "List that value under `missing`.",
)
CODES_AS_NUMBERS = stop(
    "codes_as_numbers",
    _SUSPECT,
    "Numbered regions, diagnoses or the like are read as a quantity.",
    "Declare the column's type.",
)
NA_AS_LEVEL = stop(
    "na_as_level",
    _SUSPECT,
    "NA may be a level, such as North America.",
    "List it under `levels` or `missing`.",
)
UNOPENED_FORMS = stop(
    "unopened_forms",
    _SUSPECT,
    "A REDCap checkbox is 0 in forms that nobody filled in.",
    "Empty those cells.",
)
EXTREME_VALUES = kind(
    "extreme_values",
    _SUSPECT,
    "A few rows hold most of a column's spread, and can make or hide an edge.",
    "Compare with a test on ranks.",
)
CLIPPED = stop(
    "clipped", _SUSPECT, "Many of a site's values lie outside the codebook.", "Ask about its units."
)
CONSTANT_COLUMN = kind(
    "constant_column",
    _SUSPECT,
    "A column is constant within every site, or at some beyond chance.",
    "Ask if the value stands for a missing one.",
)
READING = kind(
    "reading",
    _READ,
    "Something was merged or skipped when the tables were read.",
    "Check that it was meant.",
    "warning",
)
CHECKED = kind(
    "checked", _READ, "A person has said that a column is right as it stands.", "Nothing.", "note"
)
RARE_LEVELS = kind(
    "rare_levels", _READ, "A level has too few rows for a term of its own.", "Merge levels."
)
MANY_LEVELS = kind(
    "many_levels",
    _READ,
    "Whole numbers with many levels are read as plain categories, and most of their edges are "
    "missed.",
    "Declare them ordinal.",
)
LEVELS_AS_NUMBERS = kind(
    "levels_as_numbers",
    _READ,
    "The numbered levels of an outcome are read as numbers.",
    "Choose the ordinal family, or merge them into two.",
)
LOG_SCALE = kind(
    "log_scale", _SKEWED, "A skewed column's links were sought on a log-like scale.", "Nothing."
)
DERIVED_COLUMN = kind(
    "derived_column",
    _REPEATED,
    "A column is a copy, recoding, grouping or sum of others, or one of a set of dummies. They "
    "hide each other's edges.",
    "Exclude one.",
)
DUPLICATE_SITES = stop(
    "duplicate_sites",
    _REPEATED,
    "The same table is at two sites, so the evidence is overstated.",
    "Remove the copy.",
    of_all_rows=True,
)
DUPLICATE_ROWS = stop(
    "duplicate_rows",
    _REPEATED,
    "Rows repeat beyond chance, so the evidence is overstated.",
    "Remove the copies.",
    of_all_rows=True,
)
COLLINEAR = kind("collinear", _REPEATED, "Terms of a model are nearly collinear.", "Leave one out.")
MOSTLY_MISSING = kind(
    "mostly_missing", _MISSING, "A column is mostly empty.", "Fit again without it, and compare."
)
SELDOM_TOGETHER = kind(
    "seldom_together",
    _MISSING,
    "A pair of columns shares few rows.",
    "Fit again without one, and compare.",
)
UNSETTLED = kind(
    "unsettled",
    _MISSING,
    "Filling in the missing values had not converged.",
    "Leave out the emptiest columns.",
)
INCOMPLETE_ROWS = kind(
    "incomplete_rows",
    _MISSING,
    "Over 5% of the rows lack a value, and are not used.",
    "Ask why they are missing.",
)
UNTESTED_PAIRS = kind(
    "untested_pairs",
    _UNSEEN,
    "A pair is never recorded together, does not vary, or has too fine a table. It has no edge, "
    "and no direction is inferred from that.",
    "Merge levels.",
)
SKIPPED_FAMILIES = kind(
    "skipped_families",
    _UNSEEN,
    "A search on scores was refused some tables.",
    "Merge levels, or use FedBOSS.",
)
LINEAR_ONLY = kind(
    "linear_only",
    _UNSEEN,
    "There were too many columns or missing values for curved terms.",
    "Leave columns out.",
)
WEAK_VOTES = kind(
    "weak_votes",
    _UNSEEN,
    "Sites that can decide every vote have under about 200 rows each, or under 1,000 while "
    "another has 8 times as many.",
    "Use sums in place of votes.",
)
SKIPPED_TESTS = kind(
    "skipped_tests",
    _FALSE,
    "Conditional tests were refused, too deep, or left with too few rows, so an edge may be "
    "indirect.",
    "Merge levels, or use FedBOSS.",
)
SPARSE_TABLE = kind(
    "sparse_table",
    _FALSE,
    "A table had too few rows in its cells for its p-value. A search says so only if such tables "
    "settled most pairs.",
    "Merge levels, or use a stratified test.",
)
SITES_DIFFER = kind(
    "sites_differ",
    _FALSE,
    "Rows were pooled over sites that clearly differ. It is a `HeterogeneityWarning`.",
    "Stratify by site.",
)
FEW_ROWS = kind(
    "few_rows",
    _FALSE,
    "There are under 3 rows for each column, and fewer than 100 or than the columns.",
    "Leave columns out.",
)
SLOPES_DIFFER = kind(
    "slopes_differ",
    Topic("Effects that differ by site", "Look at each site's own effect before you generalise."),
    "Some effects differ by site. Links that only this explained were dropped.",
    "Look at each site's own effect.",
)
MISHANDLED_KNOWLEDGE = kind(
    "mishandled_knowledge",
    _KNOWLEDGE,
    "causal-learn's `pc` or `fci` mishandles the knowledge that it was given.",
    "Use FedPC or FedFCI.",
)
CHAINS_DISAGREE = kind(
    "chains_disagree",
    _ROUGH,
    "Very different graphs fit about as well.",
    "Give background knowledge.",
)
ROUGH_PROBABILITIES = kind(
    "rough_probabilities",
    _ROUGH,
    "There are over 100 variables, so the probabilities are rough.",
    "Leave columns out.",
)
SHAKY_ARROWS = kind(
    "shaky_arrows",
    _ROUGH,
    "With `hidden_causes=True`, an arrow has a probability under 0.9 even if no cause is hidden.",
    "Give background knowledge.",
)
PRIVACY_NOISE = kind(
    "privacy_noise",
    _NOISE,
    "The summary is private, and lacks edges below the stated strength.",
    "Leave columns out, or ask for a larger budget.",
)
REPEATED_SUMMARY = kind(
    "repeated_summary", _NOISE, "The private summary was bought in an earlier run.", "Nothing."
)
UNADJUSTED = kind(
    "unadjusted",
    _CONFOUNDING,
    "Nothing but the site was adjusted for.",
    "Give `graph` or `adjust_for`.",
)
SUBGROUP_AFTER_EXPOSURE = kind(
    "subgroup_after_exposure",
    _CONFOUNDING,
    "The exposure may have changed the subgroup.",
    "Choose a column that came before it.",
)
SITES_COMPARED = kind(
    "sites_compared",
    _CONFOUNDING,
    "The exposure is set by site, so whole sites are compared.",
    "Ask how else they differ.",
)
GRAPH_ASSUMED = kind(
    "graph_assumed",
    _ON_THE_GRAPH,
    "The effect takes the graph as true.",
    "Check its adjustment set.",
)
OPEN = kind(
    "open",
    _NO_SINGLE,
    "The graph leaves an arrow open on which the effect depends.",
    "Settle it in the background knowledge.",
)
NOT_IDENTIFIED = kind(
    "not_identified",
    _NO_SINGLE,
    "No measured set of columns blocks the confounding.",
    "See the effect's `reason`.",
)
NO_SUBGROUP = kind("no_subgroup", _NO_SINGLE, "A subgroup cannot be fitted.", "Merge levels.")
FEW_EVENTS = kind(
    "few_events",
    _LITTLE,
    "There are under 5 events for each term, or 10 rows for each parameter.",
    "Use fewer variables.",
)
FEW_CLUSTERS = kind(
    "few_clusters",
    _LITTLE,
    "An estimate rests on few clusters, and its interval is widened for that.",
    "Nothing.",
)
FEW_SITES = kind(
    "few_sites", _LITTLE, "An estimate rests on few of the sites.", "Check how the sites differ."
)
SEPARATION = kind(
    "separation",
    _LITTLE,
    "A level predicts the outcome perfectly, and has no estimate.",
    "Merge levels.",
)
SHARED_CLUSTERS = kind(
    "shared_clusters",
    _LITTLE,
    "Subgroups share clusters, so the test between them is rough.",
    "Nothing.",
)
PARTIAL_CURVES = kind(
    "partial_curves", _PART, "The survival curves leave out small sites.", "Go by the hazard ratio."
)
NOT_PROPORTIONAL = kind(
    "not_proportional", _OVER_TIME, "The hazard ratio changes over time.", "Compare the curves."
)
NOTE = kind(
    "note", None, "How a file or a column was read, where nothing is lost.", "Nothing.", "note"
)
HINT = kind("hint", None, "Something that may be no fault.", "Look at it.", "hint")
UNUSABLE_COLUMN = kind(
    "unusable_column",
    None,
    "A column holds IDs, dates, free text, or numbers mixed with text.",
    "Exclude or declare it.",
    "blocks",
)
DISAGREEMENT = kind(
    "disagreement",
    None,
    "The sites cannot agree on a column.",
    "Mend a file, or give a codebook.",
    "error",
)
