"""The arithmetic of a trial."""

import functools
from collections import Counter
from collections.abc import Iterable
from math import comb
from typing import NamedTuple

_POWER = 0.8  # the share of broken calls that a trial finds; scripts/simulate_trials.py measures a little more


class Table(NamedTuple):
    """One call's runs in each arm, and how many of them met its reference."""

    unchanged_met: int
    unchanged_runs: int
    changed_met: int
    changed_runs: int

    @property
    def drop(self) -> float:
        """By what share of its runs the changed arm did worse."""
        return self.unchanged_met / self.unchanged_runs - self.changed_met / self.changed_runs


def chance_of_drop(tables: Iterable[Table]) -> float:
    """How often the changed arm would do this badly or worse, if each call's runs were dealt to the arms at random.

    This is the exact, one-sided form of the Cochran-Mantel-Haenszel test. For one table it is Fisher's.
    """
    return _chance_of_drop(frozenset(Counter(tables).items()))


@functools.lru_cache(maxsize=64)
def _chance_of_drop(tables: frozenset[tuple[Table, int]]) -> float:
    observed = sum(table.changed_met * times for table, times in tables)
    chances = [1.0]  # of each total of the changed arm's runs that meet their reference, as far as `observed`
    for table, times in sorted(tables):
        dealt = _deal(table)
        for _ in range(times):
            sums = [0.0] * min(len(chances) + len(dealt) - 1, observed + 1)
            for added, chance in enumerate(dealt):
                for total, so_far in zip(range(added, len(sums)), chances, strict=False):
                    sums[total] += chance * so_far
            chances = sums
    return min(sum(chances), 1.0)


def _deal(table: Table) -> list[float]:
    """The chance that the changed arm gets none, one, two and so on of the runs that met the reference."""
    runs, drawn = table.unchanged_runs + table.changed_runs, table.changed_runs
    met = table.unchanged_met + table.changed_met
    return [comb(met, got) * comb(runs - met, drawn - got) / comb(runs, drawn) for got in range(min(met, drawn) + 1)]


def could_miss(calls: int) -> float:
    """The share of calls that a change could break, and still leave this many unharmed once in 20 trials."""
    return min((1 - 0.05 ** (1 / calls)) / _POWER, 1.0) if calls else 1.0
