"""What a site is willing to release.

A site checks its policy before it computes; only `min_cell` must wait for the counts. That rule
does not apply to secure sums: at each site it would refuse most conditional tables. A smaller count
of missing values is rounded up to it. `max_answers` counts sums, hints, and checks of the analyst's
levels against the site's, and a retry is free.
"""

import dataclasses
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
import numpy as np

from fedextend import options, storage
from fedextend.errors import OptionError, listed
from fedextend.protocol.codebook import CodebookSource, Entry, columns_in, load_codebook
from fedextend.protocol.messages import Aggregation
from fedextend.protocol.spelling import name_key
from fedextend.site.gate import plan

# Listed, so that a kind of a later release is not switched on by an upgrade.
_STRICT_KINDS = (
    "counts",
    "statistics",
    "votes",
    "moments",
    "ranks",
    "quantiles",
    "resamples",
    "summary",
    "noisy",
    "regression",
)
STATISTICS = (*_STRICT_KINDS, "features", "per_site")
_PRESETS = ("private", "guarded", "strict")
_DEFAULT_DELTA = 1e-6
# The rules that list words, with the words that each may list.
_WORDS = {"statistics": STATISTICS, "aggregations": get_args(Aggregation), "methods": plan.METHODS}

Count = Annotated[int, msgspec.Meta(ge=0)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=sys.float_info.max)]


@dataclass(frozen=True, kw_only=True)
class Policy:
    """A site's disclosure rules. The defaults allow everything; see :meth:`private`.

    Parameters
    ----------
    min_rows : int
        Fewest rows behind any answer, also after rows with missing values are dropped.
    max_conditioning : int, optional
        Largest conditioning set. No table or test may span more columns than this plus two. It
        does not bound a regression, whose terms `max_cells_per_row` limits, nor the summary.
    max_levels : int, optional
        Most levels of a column that is used as categorical.
    max_cells_per_row : float, optional
        Most cells of a table, or levels of a column, for each of the site's rows.
    min_cell : int
        Smallest non-zero count that is sent in the clear, and fewest rows behind a label.
    columns : collection of str, optional
        The columns on offer. The others are never loaded.
    statistics : collection of str, optional
        The kinds on offer, among "counts", "statistics", "votes", "moments", "ranks",
        "quantiles", "resamples", "features", "per_site", "summary", "noisy" and "regression".
    require_secure : bool
        Whether every sum must be masked or encrypted.
    min_sites : int
        Fewest sites in a secure sum.
    aggregations : collection of str, optional
        The modes on offer, among "plain", "masked" and "paillier".
    codebook : path or dict, optional
        The only columns, levels, ranges, cut points and missing codes that the site answers under.
    max_table_columns : int, optional
        Most columns of a table, except for the `methods`.
    methods : collection of str
        The methods that may have wider tables, such as "counts" or "fed_cmh".
    subsets : collection of collections of str, optional
        The parts of the study that a sum may run over, beside the whole. By default, any.
    max_answers : int, optional
        Most requests from one analyst, ever, beside those for the site's description and labels.
    max_weightings : int, optional
        Most steps of EM and of regressions, and resamples of sums, for all analysts together. At a
        guarded site it is by default a quarter of the study's rows, and at least 200.
    study_rows : int, optional
        The rows of the whole study, as its stewards state them. `min_rows` and `max_cells_per_row`
        then count these, so small sites take part. Only for masked sums over the whole study.
    epsilon, delta : float, optional
        A budget of differential privacy for all that the site ever sends. It then gives only
        noisy answers, and drops the rules whose refusals would tell of its rows. `delta` is 1e-6
        by default.
    public_rows : int, optional
        A rough count of a private site's rows that its steward is content to publish.

    Examples
    --------
    >>> Policy.strict(max_conditioning=2).min_cell
    3
    """

    min_rows: Count = 0
    max_conditioning: Count | None = None
    max_levels: Count | None = None
    max_cells_per_row: Positive | None = None
    min_cell: Count = 0
    columns: Collection[str] | None = None
    statistics: Collection[str] | None = None
    require_secure: bool | Literal[0, 1] = False
    min_sites: Count = 1
    aggregations: Collection[str] | None = None
    codebook: Mapping[str, Entry] | None = dataclasses.field(default=None, hash=False)
    max_table_columns: Count | None = None
    methods: Collection[str] = ()
    subsets: Collection[Collection[str]] | None = None
    max_answers: Count | None = None
    max_weightings: Count | None = None
    # Beyond this, OpenDP's accounting overflows.
    epsilon: Annotated[float, msgspec.Meta(gt=0, le=32_000)] | None = None
    delta: Annotated[float, msgspec.Meta(gt=0, lt=1)] | None = None
    public_rows: Annotated[int, msgspec.Meta(ge=1)] | None = None
    study_rows: Count | None = None

    def __post_init__(self) -> None:
        # The way to settle the rules of a frozen object.
        rules = vars(self)
        if self.methods is None:
            rules["methods"] = ()
        for field in dataclasses.fields(self):
            if field.name != "codebook":
                rules[field.name] = _checked(field.name, rules[field.name], field.type)
        if self.subsets:
            rules["subsets"] = tuple(tuple(sorted(sites)) for sites in self.subsets)
        if self.codebook is not None:
            rules["codebook"] = _whole_codebook(self.codebook)
        whole = self.require_secure and self.aggregations == ("masked",) and self.subsets == ()
        if self.study_rows is not None and not (whole and self.codebook):
            raise OptionError(
                "study_rows needs a guarded policy whose sums are all masked and over the whole "
                "study. Take out subsets and aggregations, or else study_rows."
            )
        if self.epsilon is not None:
            _require_fit_for_noise(self.codebook)
            rules.update(epsilon=float(self.epsilon), delta=self.delta or _DEFAULT_DELTA)
            # A refusal under these rules would tell of the rows.
            rules.update(min_rows=0, min_cell=0, max_cells_per_row=None)
        elif (self.delta, self.public_rows) != (None, None):
            raise OptionError("delta and public_rows go only with epsilon.")

    @property
    def is_open(self) -> bool:
        """Whether the site has no rule at all, as in a simulation."""
        return self == _OPEN

    @property
    def is_guarded(self) -> bool:
        """Whether it withholds what `methods` can name."""
        return self.max_table_columns is not None

    @property
    def has_caps(self) -> bool:
        """Whether the site must remember what it has answered."""
        return self.is_guarded or (self.max_answers, self.max_weightings) != (None, None)

    @property
    def resamples_sums(self) -> bool:
        return not self.is_guarded or "resamples" in self.methods

    @property
    def allows_models(self) -> bool:
        """Exact ones, or under a budget noisy ones."""
        return self.statistics is None or "regression" in self.statistics

    def counted(self, size: Any) -> Any:
        """What `min_rows` and `max_cells_per_row` take a number of the site's rows for."""
        return np.maximum(size, self.study_rows) if self.study_rows else size

    def offers(self, kind: str) -> bool:
        if kind == "noisy":
            kind = "noisy" if "noisy" in (self.statistics or ()) else "summary"
        elif self.epsilon:
            return False
        return self.statistics is None or kind in self.statistics

    def widest_table(self, kind: str, query: str) -> int | None:
        """The plan's limit on the columns of one item of a query, if it has one."""
        named = set(self.methods) & set(plan.methods_needing(kind, query))
        return self.max_table_columns if kind in plan.TABLE_KINDS and not named else None

    @property
    def fewest_rows(self) -> int:
        """The smallest group of rows whose own sums an answer may show."""
        return max(self.min_rows, self.min_cell)

    @classmethod
    def strict(cls, **changes: Any) -> "Policy":
        """Rules on single answers, with any `changes`. Many answers together still give records."""
        preset = cls(
            min_rows=10,
            max_conditioning=3,
            max_levels=40,
            max_cells_per_row=0.33,
            min_cell=3,
            statistics=_STRICT_KINDS,
            min_sites=3,
        )
        return preset._changed(changes)

    @classmethod
    def guarded(
        cls,
        codebook: CodebookSource,
        epsilon: float | None = None,
        delta: float | None = None,
        **changes: Any,
    ) -> "Policy":
        """The preset for exact answers on real data, with any `changes`.

        It is strict, and also pins the codebook, answers only in masked sums over the whole study,
        gives no table wider than two columns, and caps answers and weightings. That stops accidents
        and casual looking, but an analyst who tries can still learn about a person. Only `epsilon`
        bounds that: all that the site ever sends is then differentially private.

        Examples
        --------
        >>> book = {"smoker": {"levels": ["no", "yes"]}, "age": {"range": [18, 100]}}
        >>> Policy.guarded(book, methods=["fed_cmh"]).max_table_columns
        2
        """
        if codebook is None:
            raise OptionError(
                "A private or guarded policy needs a codebook: name one in the plan, or give "
                "--codebook. To draft one, run fedextend check FILE --write-codebook codebook.toml."
                ' Only preset = "strict" does without, and it lets an analyst work out records.'
            )
        preset = cls.strict(
            codebook=codebook,
            methods=changes.get("methods") or (),
            require_secure=True,
            aggregations=["masked"],
            max_table_columns=2,
            subsets=[],
            max_answers=10_000,
        )
        # The stewards have approved every level that the codebook lists.
        widest = max(len(entry.levels) for entry in (preset.codebook or {}).values())
        fitted = {"max_levels": max(widest, preset.max_levels or 0)}
        changes |= {"epsilon": epsilon, "delta": delta}
        return preset._changed({"statistics": plan.kinds_for(preset.methods), **fitted, **changes})

    @classmethod
    def private(
        cls,
        codebook: CodebookSource,
        epsilon: float = 10,
        delta: float = _DEFAULT_DELTA,
        **changes: Any,
    ) -> "Policy":
        """The preset for real data: guarded, with effects, and all under a privacy budget.

        Examples
        --------
        >>> Policy.private({"smoker": {"levels": ["no", "yes"]}}).epsilon
        10.0
        """
        if epsilon is None:
            raise OptionError("A private policy needs epsilon. For exact answers, choose guarded.")
        return cls.guarded(codebook, epsilon, delta, **{"methods": ["effects"], **changes})

    @classmethod
    def load(
        cls, source: storage.FilePath, codebook: CodebookSource = None, preset: str | None = None
    ) -> "Policy":
        """The preset "private", "guarded", "strict" or "open", or a TOML file of changes to one.

        `codebook` and `preset` are for a policy that names none of its own. By default it is then
        guarded if it has a codebook, and else strict.
        """
        rules: dict[str, Any] = {"preset": source}
        if source == "open":
            return cls()
        if source not in _PRESETS:
            rules = storage.read_toml(source, dict[str, Any], "policy file")
            rules.pop("version", None)
        if isinstance(rules.get("codebook"), str):
            rules["codebook"] = Path(source).parent / rules["codebook"]
        preset = rules.pop("preset", preset or ("guarded" if "codebook" in rules else "strict"))
        if options.one_of("preset", preset, _PRESETS) == "strict":
            return cls.strict(**rules)
        make = cls.private if preset == "private" else cls.guarded
        return make(rules.pop("codebook", codebook), **rules)

    @classmethod
    def from_rules(cls, rules: Mapping[str, Any]) -> "Policy":
        """The inverse of :meth:`rules`."""
        return cls()._changed(rules)

    def rules(self) -> dict[str, Any]:
        """Every rule in force, as plain data that does not depend on any preset."""
        rules = msgspec.to_builtins(self)
        return {name: rule for name, rule in rules.items() if rule is not None}

    def within(self, other: "Policy") -> "Policy":
        """The policy that allows only what both allow."""
        both = {}
        for name, stricter in STRICTER.items():
            # Methods are exceptions to a limit on tables, so without one they bar nothing.
            bound = [policy for policy in (self, other) if name != "methods" or policy.is_guarded]
            stated = [getattr(policy, name) for policy in bound]
            rules = [rule for rule in stated if rule is not None]
            if rules:
                both[name] = stricter(rules[0], rules[-1])
        # It eases the rules on size, so it must be in each policy that has such a rule.
        if any(p.study_rows is None and (p.min_rows or p.max_cells_per_row) for p in (self, other)):
            both["study_rows"] = None
        return self._changed(both)

    def _changed(self, changes: Mapping[str, Any]) -> "Policy":
        known = vars(self)
        unknown = sorted(changes.keys() - known)
        if unknown:
            raise OptionError(
                f"Unknown policy rule {listed(unknown)}; the rules are {listed(known, len(known))}."
            )
        return dataclasses.replace(self, **changes)


def _checked(name: str, given: object, form: Any) -> Any:
    """A rule as plain data, if it has the form that its field declares."""
    rule = _plain(given)
    try:
        msgspec.convert(rule, form)
    except msgspec.ValidationError as error:
        raise OptionError(f"The rule {name} cannot be {given!r}. {error}.") from None
    if name in _WORDS:
        for word in rule or ():
            options.one_of(name, word, _WORDS[name])
    return rule


def _plain(rule: object) -> Any:
    """NumPy's numbers as Python's, and any collection as a tuple. A number in one is a name."""
    if isinstance(rule, np.generic):
        return rule.item()
    if isinstance(rule, str) or not isinstance(rule, Collection):
        return rule
    items = [_plain(item) if isinstance(item, Collection) else str(item) for item in rule]
    # A set has no order of its own, and a policy must have the same digest in every process.
    return tuple(sorted(items, key=str) if isinstance(rule, set | frozenset) else items)


def _require_fit_for_noise(codebook: Mapping[str, Entry] | None) -> None:
    """The noise is scaled to the most that one person can add, which the codebook must bound."""
    if not codebook:
        raise OptionError("epsilon needs a pinned codebook. Use Policy.private(codebook).")
    for name, entry in codebook.items():
        if entry.role not in (None, "cluster", "weights"):
            raise OptionError(
                f"With epsilon, {name!r} cannot have the role {entry.role!r}. Give each person a "
                'row of their own, or have the stewards choose preset = "guarded".'
            )
    open_ended = [
        name
        for name, entry in columns_in(codebook).items()
        if not (entry.levels or entry.range or entry.role == "cluster")
    ]
    if open_ended:
        raise OptionError(
            f"With epsilon, continuous column {listed(open_ended)} needs a range in the "
            "codebook, as in range = [18, 100]. Choose it without looking at the rows."
        )


def _whole_codebook(source: CodebookSource) -> dict[str, Entry]:
    entries = load_codebook(source)
    if not entries:
        raise OptionError("A pinned codebook needs at least one column.")
    vague = [
        name
        for name, entry in columns_in(entries).items()
        if not entry.levels and entry.type != "continuous"
    ]
    if vague:
        raise OptionError(
            f"A pinned codebook must say all about column {listed(vague)}. Give its levels, its "
            'range or its cuts, or type = "continuous".'
        )
    return entries


def _shared(first: Collection[Any], second: Collection[Any]) -> list[Any]:
    return [item for item in first if item in second]


def _shared_columns(first: Collection[str], second: Collection[str]) -> list[str]:
    keys = set(map(name_key, second))
    return [name for name in first if name_key(name) in keys]


def _one_codebook(first: Mapping[str, Entry], second: Mapping[str, Entry]) -> Mapping[str, Entry]:
    if first != second:
        raise OptionError(
            "The site's policy and the study's plan pin different codebooks. Leave the "
            "codebook out of the site's policy, or agree a new plan."
        )
    return first


# For each field, what holds where two policies both set it.
STRICTER: dict[str, Callable[[Any, Any], Any]] = {
    **dict.fromkeys(["min_rows", "min_cell", "min_sites", "require_secure"], max),
    **dict.fromkeys(["max_conditioning", "max_levels", "max_cells_per_row", "max_weightings"], min),
    **dict.fromkeys(["max_table_columns", "max_answers", "epsilon", "delta", "public_rows"], min),
    **dict.fromkeys(["statistics", "aggregations", "methods", "subsets"], _shared),
    "study_rows": min,
    "columns": _shared_columns,
    "codebook": _one_codebook,
}
_OPEN = Policy()
