"""What a crossing plan must keep to, and whether any plan can."""

from bisect import bisect_left
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pandas as pd
from scipy import optimize, sparse

from gptools._util.errors import InputError, examples

USUAL_CROSSES, MOST_CROSSES = 10, 1000
MOST_EDGES = 20_000  # An exact count of the possible crosses looks at no more pairs than this.

type Names = Collection[str]
type Pairs = Collection[tuple[str, str]]


class ImpossiblePlan(InputError):
    """No plan keeps to the rules. `limit` names the one in the way, and `nearest` is a value of it that works."""

    def __init__(self, message: str, limit: str = "", nearest: float = np.nan) -> None:
        super().__init__(message)
        self.limit, self.nearest = limit, nearest


@dataclass(frozen=True, eq=False)
class Rules:
    """The limits of a crossing plan. No cross is made twice or in both directions, and no line is selfed."""

    n_crosses: int | None = None
    """By default 10, or fewer where the candidates are few."""
    inbreeding_rate: float | None = None
    """The share of the candidates' diversity that may be lost. By default 0.1, or else the least that is possible."""
    max_uses: int | None = None
    """The most crosses of one parent."""
    available: Names | None = None
    """The lines that can be parents; by default all."""
    females: Names | None = None
    males: Names | None = None
    """Each cross has one of each. They may be two pools, and may overlap. If one is given, the rest are the other."""
    forced: Pairs = ()
    forbidden: Pairs = ()

    def __post_init__(self) -> None:
        for name, most in (("n_crosses", MOST_CROSSES), ("max_uses", np.inf)):
            if (value := getattr(self, name)) is not None and not (
                isinstance(value, int | np.integer) and 1 <= value <= most
            ):
                span = f"from 1 to {most:,}" if most < np.inf else "of 1 or more"
                raise InputError(f"`{name}` must be a whole number {span}, not {value}.")
        if self.inbreeding_rate is not None and not 0 <= self.inbreeding_rate <= 1:
            raise InputError(f"`inbreeding_rate` is a share from 0 to 1, so it cannot be {self.inbreeding_rate}.")
        for name in ("forced", "forbidden"):
            pairs = getattr(self, name)
            if isinstance(pairs, pd.DataFrame):
                pairs = (pairs[["parent1", "parent2"]] if {"parent1", "parent2"} <= set(pairs) else pairs).to_numpy()
            pairs = list(pairs)
            if any(isinstance(pair, str) or len(pair) != 2 for pair in pairs):
                raise InputError(f'`{name}` is a list of pairs of names, such as [("A", "B")].')
            object.__setattr__(self, name, [(str(one), str(other)) for one, other in pairs])

    def candidates(self, samples: pd.Index) -> pd.Index:
        """Those of the samples that can be parents. A name in the rules that is not among the samples is refused."""
        lists: dict[str, Iterable[str] | None] = {"available": self.available, "females": self.females}
        lists |= {"males": self.males, "forced": chain(*self.forced), "forbidden": chain(*self.forbidden)}
        for name, listed in lists.items():
            if listed is not None and len(unknown := _index(listed).difference(samples, sort=False)):
                raise InputError(f"`{name}` names lines that the genotypes lack: {examples(unknown)}.")
        female, male = self.sexes(samples)
        return samples[(female | male) & (self.available is None or samples.isin(_index(self.available)))]

    def sexes(self, samples: pd.Index) -> tuple[np.ndarray, np.ndarray]:
        """Which samples can be the first parent, and which the second."""
        female, male = (None if names is None else samples.isin(_index(names)) for names in (self.females, self.males))
        if female is None:
            return (np.ones(len(samples), bool),) * 2 if male is None else (~male, male)
        return female, ~female if male is None else male

    def allowed(self, candidates: pd.Index) -> np.ndarray:
        """Candidates x candidates: whether they may be crossed."""
        female, male = self.sexes(candidates)
        allowed = np.outer(female, male) | np.outer(male, female)
        pairs = positions(self.forbidden, candidates)
        one, other = pairs[(pairs >= 0).all(axis=1)].T
        allowed[one, other] = allowed[other, one] = False
        np.fill_diagonal(allowed, False)
        return allowed


def positions(pairs: Pairs, candidates: pd.Index) -> np.ndarray:
    """Pairs x 2; -1 for a name that is no candidate."""
    return candidates.get_indexer(_index(chain(*pairs))).reshape(-1, 2)


def _index(names: Iterable[str]) -> pd.Index:
    return pd.Index([names] if isinstance(names, str) else list(map(str, names)), dtype="str")


def first_plan(rules: Rules, candidates: pd.Index) -> tuple[Rules, np.ndarray]:
    """Find crosses that keep to every rule but that on diversity, or raise `ImpossiblePlan`.

    Returns
    -------
    Rules, numpy.ndarray
        The rules with `n_crosses` settled and each forced cross once. The crosses as positions, the forced ones first.
    """
    rules = replace(rules, forced=list({frozenset(pair): pair for pair in rules.forced}.values()))
    allowed, forced = rules.allowed(candidates), positions(rules.forced, candidates)
    _check_forced(rules, forced, allowed)
    possible, sexes = np.count_nonzero(allowed) // 2, rules.sexes(candidates)
    if not possible:
        raise ImpossiblePlan(
            f"No cross is possible among the {len(candidates):,} candidates, of which {sexes[0].sum():,} can be the "
            f"female and {sexes[1].sum():,} the male. Widen `available`, `females` or `males`, or shorten `forbidden`."
        )
    wanted = rules.n_crosses or max(min(USUAL_CROSSES, len(candidates) // 2), len(forced))
    pairs = _most_pairs(allowed, forced, sexes, rules.max_uses or wanted, wanted)
    if len(pairs) == wanted or not rules.n_crosses:
        return replace(rules, n_crosses=len(pairs)), pairs
    fewer = f"Lower `n_crosses` to {len(pairs):,}"
    if possible < wanted:
        message = f"Only {possible:,} different crosses are possible among the {len(candidates):,} candidates."
        raise ImpossiblePlan(f"{message} {fewer}.", "n_crosses", len(pairs))
    cap = bisect_left(range(wanted), wanted, 1, key=lambda cap: len(_most_pairs(allowed, forced, sexes, cap, wanted)))
    message = f"With `max_uses` of {rules.max_uses}, the candidates give {len(pairs):,} crosses, not {wanted:,}."
    raise ImpossiblePlan(f"{message} {fewer}, or raise `max_uses` to {cap}.", "max_uses", cap)


def _check_forced(rules: Rules, forced: np.ndarray, allowed: np.ndarray) -> None:
    forbidden = set(map(frozenset, rules.forbidden))
    for (one, other), at in zip(rules.forced, forced, strict=True):
        causes = {
            "crosses a line with itself": one == other,
            "is also among the `forbidden` crosses": frozenset((one, other)) in forbidden,
            f'has a parent that is not among the candidates, "{one if at[0] < 0 else other}"': (at < 0).any(),
            "needs one parent among the `females` and one among the `males`": (at < 0).any() or not allowed[*at],
        }
        if cause := next((cause for cause, holds in causes.items() if holds), None):
            raise ImpossiblePlan(f'The `forced` cross of "{one}" and "{other}" {cause}.', "forced")
    if len(forced) > (rules.n_crosses or MOST_CROSSES):
        message = f"{len(forced):,} crosses are `forced`. Force fewer, or raise `n_crosses` to {len(forced):,}."
        raise ImpossiblePlan(message, "n_crosses", len(forced))
    uses = pd.Series(list(chain(*rules.forced))).value_counts()
    if rules.max_uses and uses.max() > rules.max_uses:
        message = f'"{uses.idxmax()}" is in {uses.max()} `forced` crosses. Raise `max_uses` to {uses.max()}.'
        raise ImpossiblePlan(message, "max_uses", uses.max())


def _most_pairs(
    allowed: np.ndarray, forced: np.ndarray, sexes: tuple[np.ndarray, np.ndarray], cap: int, wanted: int
) -> np.ndarray:
    """As many crosses as the cap on uses allows, up to `wanted`: greedily, and exactly where that may fall short."""
    free, spare = allowed.copy(), cap - np.bincount(forced.ravel(), minlength=len(allowed))
    free[*forced.T] = free[*forced.T[::-1]] = False
    partners = np.count_nonzero(free, axis=1)
    room = np.minimum(spare, partners).clip(0)
    bound = min(wanted - len(forced), room.sum() // 2, *(room[sex].sum() for sex in sexes))
    left, found = spare.copy(), list[tuple[int, int]]()
    while len(found) < bound and left.max() > 0:
        urgency = np.where(left > 0, left - partners / len(free), 0)
        one = int(urgency.argmax())
        other = int((urgency * free[one]).argmax())
        if free[one, other] and left[other] > 0:
            found.append((one, other))
            free[one, other] = free[other, one] = False
            left[[one, other]] -= 1
        else:
            left[one] = 0
    pairs = np.array(found, np.intp).reshape(-1, 2)
    if len(pairs) < bound:
        unused = np.flatnonzero(np.triu(free))
        unused = np.random.default_rng(0).choice(unused, min(len(unused), MOST_EDGES), replace=False)
        pairs = np.vstack([pairs, np.column_stack(np.divmod(unused, len(free)))])
        ends = (np.ones(pairs.size), (pairs.ravel(), np.arange(pairs.size) // 2))
        uses = optimize.LinearConstraint(sparse.csr_array(ends, (len(free), len(pairs))), ub=spare.clip(0))
        pairs = pairs[optimize.milp(-np.ones(len(pairs)), integrality=1, bounds=(0, 1), constraints=uses).x > 0.5]
    return np.vstack([forced, pairs])[:wanted]
