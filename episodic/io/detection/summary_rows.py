"""Detection of totals, subtotals and averages from their values, regardless of their labels."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, pairwise, product
from typing import NamedTuple

import numpy as np

from episodic.arrays import Floats, Ints, Mask
from episodic.io.detection.aggregate_evidence import (
    AggregateScorer,
    compute_block_statistics,
    compute_block_totals,
    is_finer_mean,
    score_exact_sum,
)
from episodic.io.detection.column_profile import ColumnProfile

_MIN_EVIDENCE = 4.5  # to skip a row, or a set of subtotals
_MIN_AMBIGUOUS_EVIDENCE = 3.0  # to raise an error that lists the options
_MIN_EVIDENCE_IN_PATTERN = 2.0  # for an ordinary-looking row, once others show a pattern
_MAX_APPEARANCE_EVIDENCE = 2.0  # a label or a blank never counts for more
_END_ROWS = 12  # where a table's own summaries are looked for
_MAX_COLUMNS = 12
_MAX_TEXTS = 50_000  # a column with more distinct texts is slow to search
_MAX_SUBTOTALS = 200  # subtotals under one outer total
_MAX_LOOKBACK_ROWS = 2000  # the most rows that a lone total or a list of groups is traced through


class _Match(NamedTuple):
    row: int
    evidence: float


def find_summary_rows(columns: Sequence[ColumnProfile]) -> list[int]:
    """Return the indices of the innermost summary rows. Removing them may expose outer ones."""
    return _apply_rules(
        columns,
        _SummaryRowFinder.find_subtotals,
        _SummaryRowFinder.find_trailing_summaries,
        _SummaryRowFinder.find_trailing_sum,
        _SummaryRowFinder.find_isolated_totals,
        _SummaryRowFinder.find_group_totals,
    )


def find_possible_summary_rows(columns: Sequence[ColumnProfile]) -> list[int]:
    """Return the indices of rows that match a sum or a mean, but possibly by chance."""
    return _apply_rules(
        columns,
        partial(_SummaryRowFinder.find_trailing_sum, threshold=_MIN_AMBIGUOUS_EVIDENCE),
        _SummaryRowFinder.find_trailing_mean,
    )


def _apply_rules(
    columns: Sequence[ColumnProfile], *rules: Callable[[_SummaryRowFinder], list[int]]
) -> list[int]:
    """Return the row indices found by the first of `rules` that matches in either direction."""
    numeric_columns = _select_numeric_columns(columns)
    if not numeric_columns:
        return []
    numbers = _drop_proportional([column.numbers for column in numeric_columns])
    rows = np.flatnonzero(np.isfinite(numbers).any(axis=0))
    if len(rows) < 3:
        return []
    if len(rows) < numbers.shape[1]:
        numbers = numbers[:, rows]
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # about blocks without a number
        # A summary stands below its rows or, as in a pivot table, above them.
        finders = [_SummaryRowFinder(numbers[:, ::step], rows[::step], columns) for step in (1, -1)]
        for rule, finder in product(rules, finders):
            if found := rule(finder):
                return sorted(finder.rows[found].tolist())
    return []


def _drop_proportional(columns: Sequence[Floats]) -> Floats:
    """Stack `columns` without any multiple of an earlier one, which adds no evidence."""
    sample = np.nan_to_num(np.array([column[:_MAX_LOOKBACK_ROWS] for column in columns]))
    shapes = sample / np.maximum(np.abs(sample).sum(axis=1, keepdims=True), 1e-300)
    indices = np.unique(shapes.round(9), axis=0, return_index=True)[1]
    return np.array([columns[index] for index in sorted(indices)])


def _select_numeric_columns(columns: Sequence[ColumnProfile]) -> list[ColumnProfile]:
    """Return up to `_MAX_COLUMNS` numeric columns, preferring those filled in the last rows."""
    has_atypical_end = any(
        _score_appearance(columns, row) for row in (0, len(columns[0].cells) - 1)
    )
    numeric_columns = [
        column
        for column in columns
        if column.has_numbers
        and (column.only_numbers or has_atypical_end or column.distinct_count <= _MAX_TEXTS)
    ]
    return sorted(numeric_columns, key=lambda column: -column.filled[-_END_ROWS:].sum())[
        :_MAX_COLUMNS
    ]


def _score_appearance(columns: Sequence[ColumnProfile], row: int) -> float:
    """Return the evidence from blanks and labels that `row` shares with few other rows."""
    evidence = 0.0
    for column in columns:
        if not column.filled[row]:
            is_similar = ~column.filled
        elif column.only_numbers:
            continue
        elif column.is_type_mismatch(column.get_text(row)):
            return _MAX_APPEARANCE_EVIDENCE + 0.5  # as it stands, it cannot be a data row
        elif column.is_word(column.get_text(row)) and column.unique[row]:
            is_similar = column.unique
        else:
            continue
        if (share := np.count_nonzero(is_similar) / len(is_similar)) <= 0.5:
            evidence -= math.log10(share)
    return min(evidence, _MAX_APPEARANCE_EVIDENCE)


class _SummaryRowFinder:
    """Each `find_` method returns indices into `rows` of summaries of the preceding rows."""

    def __init__(self, numbers: Floats, rows: Ints, columns: Sequence[ColumnProfile]) -> None:
        self.numbers, self.rows, self.columns = numbers.T, rows, columns
        self.scorer = AggregateScorer(self.numbers)

    def find_trailing_summaries(self) -> list[int]:
        """Find the last rows that summarise the whole table."""
        count = len(self.rows)
        last_rows = range(max(2, count - _END_ROWS), count)
        appearance = {row: _score_appearance(self.columns, self.rows[row]) for row in last_rows}
        sums, counts = compute_block_totals(self.numbers[: last_rows[0]])
        for first in last_rows:
            first_evidence = self.scorer.score_total(first, sums, counts, bool(appearance[first]))
            if (
                first_evidence is None
                and appearance[first] >= 0.5
                and first == self._find_atypical_run_start(appearance)
            ):
                first_evidence = self.scorer.score_statistic(
                    first, compute_block_statistics(self.numbers[:first])
                )
            if first_evidence and first_evidence + appearance[first] >= 1:
                found = [_Match(first, first_evidence)]
                statistics = (
                    compute_block_statistics(self.numbers[:first]) if first + 1 < count else []
                )
                for row in range(first + 1, count):
                    evidence = self.scorer.score_statistic(row, statistics)
                    if evidence is not None and (
                        appearance[row] or evidence >= _MIN_EVIDENCE_IN_PATTERN
                    ):
                        found.append(_Match(row, evidence))
                unmatched_count = count - first - len(found)  # data rows seldom follow a summary
                if (
                    sum(match.evidence for match in found) + appearance[first] - unmatched_count
                    >= _MIN_EVIDENCE
                ):
                    # Following rows with unique labels, such as tax, derive from the total.
                    if all(map(self._has_unique_label, range(first, count))):
                        return list(range(first, count))
                    return [match.row for match in found]
            sums, counts = np.add(
                (sums, counts), compute_block_totals(self.numbers[first : first + 1])
            )
        return []

    def _has_unique_label(self, row: int) -> bool:
        """Return whether `row` has a unique label in a column where most labels recur."""
        return any(
            not column.has_numbers and column.unique[self.rows[row]] and column.unique.mean() < 0.5
            for column in self.columns
        )

    def find_trailing_sum(self, threshold: float = _MIN_EVIDENCE) -> list[int]:
        """Find the total of a table that is too small for `find_trailing_summaries`."""
        last = len(self.rows) - 1
        evidence = score_exact_sum(self.numbers[last], self.numbers[:last])
        if evidence and evidence + _score_appearance(self.columns, self.rows[last]) >= threshold:
            return [last]
        return []

    def find_trailing_mean(self) -> list[int]:
        """Find the mean of a table that is too small for `find_trailing_summaries`."""
        last = len(self.rows) - 1
        is_small = last <= _END_ROWS
        return [last] if is_small and is_finer_mean(self.numbers[last], self.numbers[:last]) else []

    @staticmethod
    def _find_atypical_run_start(appearance: dict[int, float]) -> int:
        """Return the first row of the trailing run with nonzero `appearance` scores."""
        return (
            max((row for row in appearance if not appearance[row]), default=min(appearance) - 1) + 1
        )

    def find_isolated_totals(self) -> list[int]:
        """Find totals that follow no pattern, among the largest values of each column."""
        found = set()
        for values in self.numbers.T[:3]:
            sizes, miss_count = np.fmax(np.abs(values), 0), 0
            largest = np.argpartition(-sizes, min(_MAX_LOOKBACK_ROWS, len(sizes) - 1))[
                :_MAX_LOOKBACK_ROWS
            ]
            for row in largest[np.argsort(-sizes[largest])].tolist():
                if self._is_isolated_total(row):
                    found.add(row)
                elif (miss_count := miss_count + 1) == 3:
                    break
        return list(found)

    def _is_isolated_total(self, row: int) -> bool:
        """Return whether every number in `row` aggregates at least three preceding rows."""
        if row < 3:
            return False
        above = self.numbers[max(0, row - _MAX_LOOKBACK_ROWS) : row][::-1]
        sums, counts = np.nancumsum(above, axis=0), np.isfinite(above).cumsum(axis=0, dtype=float)
        evidence = self.scorer.score_best_total(row, sums[2:], counts[2:], match_all=True)
        return bool(
            evidence
            and evidence + _score_appearance(self.columns, self.rows[row]) > _MIN_EVIDENCE + 1
        )

    def find_group_totals(self) -> list[int]:
        """Find a trailing list of each group's total or mean."""
        for column in self.columns:
            if column.has_numbers or column.unique[self.rows[-1]]:
                continue
            codes, found = column.codes[self.rows], []
            for row in range(len(codes) - 1, max(0, len(codes) - _MAX_LOOKBACK_ROWS), -1):
                group = self.numbers[np.flatnonzero(codes[:row] == codes[row])]
                sums, counts = compute_block_totals(group)
                evidence = self.scorer.score_total(row, sums, counts, is_atypical=False)
                if evidence is None or evidence < _MIN_EVIDENCE_IN_PATTERN:
                    break
                found.append(_Match(row, evidence))
            if len(found) > 1 and sum(match.evidence for match in found) > _MIN_EVIDENCE + 2:
                return [match.row for match in found]
        return []

    def find_subtotals(self) -> list[int]:
        """Find subtotals by testing each set of rows that share a blank, a word or a label."""
        tried, best = set(), list[int]()
        for members in self._iter_candidate_sets():
            key = hash(members.tobytes())
            if 2 <= len(members) <= 0.6 * len(self.rows) and key not in tried:
                tried.add(key)
                found = self._filter_summaries(members)
                if len(found) == len(members):
                    return found
                best = best or found
        return best

    def _iter_candidate_sets(self) -> Iterator[Ints]:
        """Yield sets of rows that resemble one of the last rows, which include a subtotal."""
        last_rows = self.rows[-_END_ROWS // 2 :]
        for column in self.columns:
            for is_similar in _iter_similar_rows(column, last_rows):
                yield np.flatnonzero(is_similar[self.rows])
        # If every label is unique, as for regions among countries, only sums identify subtotals.
        if any(not column.has_numbers and column.unique.mean() > 0.5 for column in self.columns):
            yield from map(
                _find_block_totals, self.numbers.T[~(self.scorer.sample < 0).any(axis=0)]
            )

    def _filter_summaries(self, members: Ints) -> list[int]:
        """Return the `members` that summarise preceding rows, if most of them do beyond chance."""
        running = compute_block_totals(self.numbers[:0])  # of the data rows so far
        starts = [running]  # the running totals where a block may begin
        found: list[_Match] = []
        miss_count, block = 0, self.numbers[:0]
        for previous, row in pairwise(chain([-1], members)):
            if row > previous + 1:
                block = self.numbers[previous + 1 : row]
                running = running + compute_block_totals(block)
            evidence = self._score_subtotal(row, running, starts)
            if evidence is None and found and found[-1].row == row - 1:
                evidence = self.scorer.score_statistic(row, compute_block_statistics(block))
            if evidence is not None:
                exact = score_exact_sum(self.numbers[row], self.numbers[previous + 1 : row])
                found.append(_Match(row, max(evidence, exact or 0)))
            elif (miss_count := miss_count + 1) > len(found) + 3:
                return []
            else:
                running = running + compute_block_totals(self.numbers[row : row + 1])
            starts.append(running)
        selection_penalty = math.log10(math.comb(len(members), miss_count))
        evidence = sum(match.evidence for match in found) - selection_penalty
        if (
            len(found) < 2
            or miss_count > len(found)
            or evidence < max(_MIN_EVIDENCE + 1, len(found) / 2)
        ):
            return []
        is_uncertain = miss_count > 1 and miss_count > len(found) / 10
        return [
            row
            for row, row_evidence in found
            if not is_uncertain or row_evidence >= _MIN_EVIDENCE_IN_PATTERN
        ]

    def _score_subtotal(self, row: int, running: Floats, starts: list[Floats]) -> float | None:
        """Return the evidence that `row` totals the rows since one of `starts`, or None."""
        sums, counts = running - starts[-1]
        evidence = self.scorer.score_total(row, sums, counts, is_atypical=True)
        if evidence is not None or len(starts) == 1:
            return evidence
        blocks = running - np.array([starts[0], *starts[-_MAX_SUBTOTALS:-1]])
        return self.scorer.score_best_total(row, blocks[:, 0], blocks[:, 1])


def _iter_similar_rows(column: ColumnProfile, last_rows: Ints) -> Iterator[Mask]:
    """Yield masks of the rows that share a blank, a word or a unique label with `last_rows`."""
    if not column.filled[last_rows].all():
        yield ~column.filled
    if column.only_numbers:
        return
    texts = [column.get_text(row) for row in last_rows]
    if any(map(column.is_type_mismatch, texts)):
        yield column.map_texts(column.is_type_mismatch)
    if column.has_numbers or column.distinct_count > _MAX_TEXTS:
        return
    if column.unique[last_rows].any():
        yield column.unique
        yield column.unique | ~column.filled
    yield ~column.recurs_in_runs
    yield column.map_texts(set(texts[-2:]).__contains__)  # such as Mean and SD
    for word in sorted({word for text in texts for word in text.casefold().split()[:4]}):
        yield column.map_texts(partial(_has_word, word))


def _has_word(word: str, text: str) -> bool:
    return word in text.casefold().split()


def _find_block_totals(values: Floats) -> Ints:
    """Return the indices of `values` that sum the block before them, if blocks reach the end."""
    found, total, count, start = [], 0.0, 0, 0
    largest = np.nanmax(values)
    for row, value in enumerate(np.nan_to_num(values[:_MAX_TEXTS]).tolist()):
        if count > 1 and total and math.isclose(value, total):
            found.append(row)
            total, count, start = 0.0, 0, row + 1
        elif total > largest:
            break
        else:
            total, count = total + value, count + 1
    return np.array(found if start >= len(values) - 3 else [], dtype=int)
