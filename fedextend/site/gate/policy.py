"""What a site is willing to release."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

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
_DEFAULT_DELTA = 1e-6
_MOST_EPSILON = 1e8


@dataclass(frozen=True, kw_only=True)
class Policy:
    """A site's disclosure rules. The defaults allow everything; see :meth:`guarded`.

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
        A budget of differential privacy for all that the site ever sends. It then gives only the
        noisy summary, and drops the rules whose refusals would tell of its rows. `delta` is 1e-6
        by default.
    public_rows : int, optional
        A rough count of a private site's rows that its steward is content to publish.

    Examples
    --------
    >>> Policy.strict(max_conditioning=2).min_cell
    3
    """

    min_rows: int = 0
    max_conditioning: int | None = None
    max_levels: int | None = None
    max_cells_per_row: float | None = None
    min_cell: int = 0
    columns: Collection[str] | None = None
    statistics: Collection[str] | None = None
    require_secure: bool = False
    min_sites: int = 1
    aggregations: Collection[str] | None = None
    codebook: Mapping[str, Entry] | None = dataclasses.field(default=None, hash=False)
    max_table_columns: int | None = None
    methods: Collection[str] = ()
    subsets: Collection[Collection[str]] | None = None
    max_answers: int | None = None
    max_weightings: int | None = None
    epsilon: float | None = None
    delta: float | None = None
    public_rows: int | None = None
    study_rows: int | None = None

    def __post_init__(self) -> None:
        for name in ("min_rows", "min_cell", "min_sites"):
            options.whole_number(name, getattr(self, name))
        caps = "max_answers", "max_weightings", "study_rows"
        for name in ("max_conditioning", "max_levels", "max_table_columns", *caps):
            if getattr(self, name) is not None:
                options.whole_number(name, getattr(self, name))
        if self.max_cells_per_row is not None:
            options.positive("max_cells_per_row", self.max_cells_per_row)
        options.one_of("require_secure", self.require_secure, (True, False))
        object.__setattr__(self, "methods", self.methods or ())
        known = {
            "columns": None,
            "statistics": STATISTICS,
            "aggregations": get_args(Aggregation),
            "methods": tuple(plan.METHODS),
        }
        for name, choices in known.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, _names(name, value, choices))
        if self.subsets is not None:
            parts = self.subsets if isinstance(self.subsets, Collection) else [self.subsets]
            subsets = tuple(tuple(sorted(_names("Each of subsets", part))) for part in parts)
            object.__setattr__(self, "subsets", subsets)
        if self.codebook is not None:
            object.__setattr__(self, "codebook", _whole_codebook(self.codebook))
        whole = self.require_secure and self.aggregations == ("masked",) and self.subsets == ()
        if self.study_rows is not None and not (whole and self.codebook):
            raise OptionError(
                "study_rows needs a guarded policy whose sums are all masked and over the whole "
                "study. Take out subsets and aggregations, or else study_rows."
            )
        if self.epsilon is not None:
            self._become_private()
        elif (self.delta, self.public_rows) != (None, None):
            raise OptionError("delta and public_rows go only with epsilon.")

    def _become_private(self) -> None:
        if options.positive("epsilon", self.epsilon) > _MOST_EPSILON:
            raise OptionError(f"epsilon must be at most {_MOST_EPSILON:g}; got {self.epsilon!r}.")
        if self.public_rows is not None:
            options.whole_number("public_rows", self.public_rows, 1)
        if not self.codebook:
            raise OptionError("epsilon needs a pinned codebook. Use Policy.guarded(codebook, ...).")
        if roles := [name for name, own in self.codebook.items() if own.role or own.survival]:
            raise OptionError(
                f"epsilon protects one unweighted row, so {listed(roles)} can have no role. Keep "
                "one row for each person, with the outcome at a fixed time."
            )
        if open_ended := [n for n, e in self.codebook.items() if not (e.levels or e.range)]:
            raise OptionError(
                f"With epsilon, continuous column {listed(open_ended)} needs a range in the "
                "codebook, as in range = [18, 100]. Choose it without looking at the rows."
            )
        settled = {
            "epsilon": options.positive("epsilon", self.epsilon),
            "delta": options.fraction(
                "delta", _DEFAULT_DELTA if self.delta is None else self.delta
            ),
            "min_rows": 0,
            "min_cell": 0,
            "max_cells_per_row": None,
        }
        for name, rule in settled.items():
            object.__setattr__(self, name, rule)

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
        """The preset for real data, with any `changes`.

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
                "The guarded policy needs a codebook: give --codebook, or a study file with a "
                "plan. To draft one, run fedextend check FILE --write-codebook codebook.toml."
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
    def load(cls, source: storage.FilePath, codebook: CodebookSource = None) -> "Policy":
        """The preset "guarded", "strict" or "open", or a TOML file of changes to a preset.

        `codebook` is for a guarded policy that has none of its own.
        """
        rules: dict[str, Any] = {"preset": source}
        if source == "open":
            return cls()
        if source not in ("strict", "guarded"):
            rules = storage.read_toml(source, dict[str, Any], "policy file")
            rules.pop("version", None)
        if isinstance(rules.get("codebook"), str):
            rules["codebook"] = Path(source).parent / rules["codebook"]
        preset = rules.pop("preset", "guarded" if "codebook" in rules else "strict")
        if options.one_of("preset", preset, ("strict", "guarded")) == "strict":
            return cls.strict(**rules)
        return cls.guarded(rules.pop("codebook", codebook), **rules)

    @classmethod
    def from_rules(cls, rules: Mapping[str, Any]) -> "Policy":
        """The inverse of :meth:`rules`."""
        return cls()._changed(rules)

    def rules(self) -> dict[str, Any]:
        """Every rule in force, as plain data that does not depend on any preset."""
        rules = msgspec.to_builtins(self, enc_hook=lambda number: number.item())
        return {name: rule for name, rule in rules.items() if rule is not None}

    def within(self, other: "Policy") -> "Policy":
        """The policy that allows only what both allow."""
        both = {}
        for name in (field.name for field in dataclasses.fields(self)):
            # Methods are exceptions to a limit on tables, so without one they bar nothing.
            bound = [p for p in (self, other) if name != "methods" or p.is_guarded]
            if rules := [rule for own in bound if (rule := getattr(own, name)) is not None]:
                both[name] = STRICTER[name](rules[0], rules[-1])
        # It eases the rules on size, so it must be in each policy that has such a rule.
        if any(p.study_rows is None and (p.min_rows or p.max_cells_per_row) for p in (self, other)):
            both["study_rows"] = None
        return self._changed(both)

    def _changed(self, changes: Mapping[str, Any]) -> "Policy":
        known = [field.name for field in dataclasses.fields(self)]
        if unknown := sorted(set(changes) - set(known)):
            raise OptionError(
                f"Unknown policy rule {listed(unknown)}; the rules are {listed(known, len(known))}."
            )
        return dataclasses.replace(self, **changes)


def _names(rule: str, value: object, choices: tuple[str, ...] | None = None) -> tuple[str, ...]:
    if isinstance(value, str) or not isinstance(value, Collection):
        raise OptionError(f"{rule} must be a list of names; got {value!r}.")
    names = tuple(map(str, value))
    for name in names if choices else ():
        options.one_of(rule, name, choices or ())
    # A set has no order of its own, and a policy must have the same digest in every process.
    return tuple(sorted(names)) if isinstance(value, set | frozenset) else names


def _whole_codebook(source: CodebookSource) -> dict[str, Entry]:
    entries = load_codebook(source)
    if not entries:
        raise OptionError("A pinned codebook needs at least one column.")
    if vague := [
        name for name, e in columns_in(entries).items() if not e.levels and e.type != "continuous"
    ]:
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
