"""Seasons: the lookup tables of each series' trend and seasonal terms."""

from collections.abc import Mapping

import numpy as np

from episodic.data.frequency import DAY, WEEK
from episodic.data.table import Kind
from episodic.expressions.nodes import Constants, Expression, Literal
from episodic.preprocessing.encoder import Encoder
from episodic.preprocessing.time_features import (
    DAYS_IN_CALENDAR,
    CustomCycle,
    Holiday,
    Season,
    TimeFeature,
    Trend,
    WeekdayOfMonth,
    YearSeason,
    build_row_expression,
    build_series_name_expression,
)
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.page import Page
from episodic.workbook.grid.sheet import IntegrityRule, Sheet, WatchKind
from episodic.workbook.schema import Name
from episodic.workbook.tabs.raw_columns import choose_raw_format

_MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
_WEEKDAYS = ["Sat", "Sun", "Mon", "Tue", "Wed", "Thu", "Fri"]  # serial day 0 is a Saturday


class SeasonsTab:
    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self.sheet = Sheet(
            "Seasons",
            "Trend and seasons",
            "Every layer adds these up, in the network's scaled units. The trend runs straight "
            "from one of its dates to the next.",
        )
        self.page = Page(self.sheet)
        if encoder.series:
            columns = self.page.add_section("A series is named by", len(encoder.series))
            self.sheet.names[Name.SERIES_COLUMNS] = self.sheet.write_parameters(
                columns, encoder.series, styles.LABEL, WatchKind.FIXED
            )

    def write_constants(self, number: int, feature: TimeFeature) -> Constants:
        """Write the lookup table of the one-based feature `number`, and return its ranges."""
        sheet, constants = self.sheet, {}
        if isinstance(feature, Holiday):
            dates, table = self._write_holiday_labels(number, feature)
            constants["dates"] = dates.span
        else:
            table = self._write_series_labels(feature)
        sheet.names[Name.LOOKUP_TABLE.with_suffix(number)] = table
        shape = t"AND(ROWS({table.span})={table.height},COLUMNS({table.span})={table.width})"
        sheet.rules.append(IntegrityRule(table.location, shape))
        sheet.write_parameters(table, np.array(feature.table), styles.WEIGHT)
        return constants | {"table": table.span}

    def _write_holiday_labels(self, number: int, feature: Holiday) -> tuple[Area, Area]:
        """Return the cells of the dates, and those reserved for the effects."""
        sheet, block = self.sheet, self.page.add_table(feature.title, len(feature.dates))
        names, dates = (
            block.write_labels("Holiday", feature.names),
            block.reserve_columns(["Date"], styles.HEADER.left),
        )
        sheet.fit_width(names.left, max(map(len, feature.names)))
        style = styles.LABEL.with_number_format(choose_raw_format(Kind.DATE))
        sheet.write_parameters(dates, feature.dates, style, WatchKind.FIXED)
        sheet.names[Name.HOLIDAYS.with_suffix(number)] = names.extend_to(dates)
        titles = ["Any other", *feature.categories] if feature.categories else ["Effect"]
        return dates, block.reserve_columns(titles)

    def _write_series_labels(self, feature: TimeFeature) -> Area:
        """Return the cells reserved for the table."""
        sheet, block = self.sheet, self.page.add_table(feature.title, len(feature.table))
        labels = block.reserve_columns(["Series"], styles.HEADER.left)
        sheet.write_values(
            labels[0, :], "Any other" if feature.categories else "All", styles.MUTED.left
        )
        if names := sheet.names.get(Name.SERIES_NAMES):
            sheet.write_formula(
                labels[1:, :], names.row_reference, feature.categories, styles.LABEL
            )
        elif feature.categories:
            sheet.names[Name.SERIES_NAMES] = sheet.write_parameters(
                labels[1:, :],
                feature.categories,
                styles.CONSTANT.with_number_format("@").left,
                WatchKind.LABELS,
            )
        if isinstance(feature, Season):
            return block.reserve_columns(_format_slot_titles(feature))
        assert isinstance(feature, Trend)
        times = (feature.first + feature.spacing * np.arange(feature.width)).round(2)
        number_format = choose_raw_format(self.encoder.kinds[feature.source])
        return block.reserve_columns(
            times.tolist(), styles.HEADER.with_number_format(number_format)
        )

    def format_row_lookup(
        self, feature: TimeFeature, cells: Mapping[str, Expression]
    ) -> Expression:
        """Return the expression for the row of `feature`'s table that a case reads."""
        if not feature.categories:
            return Literal(1)
        name = build_series_name_expression(
            [(cells[column], self.encoder.kinds[column]) for column in feature.series]
        )
        return build_row_expression(name, self.sheet.names[Name.SERIES_NAMES].span)


def _format_slot_titles(season: Season) -> list[str]:
    slots = range(season.width)
    if isinstance(season, WeekdayOfMonth):
        weeks = [1, 2, 3, 4, "last"]
        return [
            f"{_MONTHS[slot // 35]} {_WEEKDAYS[slot % 7]} {weeks[slot % 35 // 7]}" for slot in slots
        ]
    if isinstance(season, YearSeason) and season.slots == DAYS_IN_CALENDAR:
        return [f"{_MONTHS[slot // 31]} {slot % 31 + 1}" for slot in slots]
    if isinstance(season, YearSeason):
        return [_MONTHS[12 * slot // len(slots)] for slot in slots]
    if isinstance(season, CustomCycle):
        return [f"Period {slot + 1}" for slot in slots]
    starts = [divmod(round(1440 * slot * season.period / season.slots), 1440) for slot in slots]
    days = [_WEEKDAYS[day] if season.period == WEEK else "" for day, _ in starts]
    if season.period / season.slots >= DAY:
        return days
    return [
        f"{day} {minute // 60:02}:{minute % 60:02}".strip()
        for day, (_, minute) in zip(days, starts, strict=True)
    ]
