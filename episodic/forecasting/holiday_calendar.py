"""A country's public holidays, as the labelled periods whose effects a forecast estimates."""

import re

import numpy as np
import pandas as pd

from episodic.arrays import Floats
from episodic.data.frequency import DAY, YEAR, Frequency, to_month_indices
from episodic.data.parsing.dates import to_datetime_index, to_serial_day, to_serial_days
from episodic.data.time_index import TimeIndex
from episodic.errors import require
from episodic.formatting import quote_value
from episodic.preprocessing.time_features import Holiday

_FUTURE_YEARS = 8
_NAME_QUALIFIERS = re.compile(r", estimated| \((?!observed)[^)]*\)")  # they vary between years
# Easter moves demand also in countries where it is no public holiday. The keys are day offsets.
_EASTER_DAYS = {-2: "Good Friday", 0: "Easter Sunday", 1: "Easter Monday"}


def validate_country(code: str) -> None:
    """Raise EpisodicError unless `code` is an ISO 3166 code that has a calendar."""
    import holidays

    country, _, subdivision = str(code).upper().partition("-")
    subdivisions = holidays.list_supported_countries().get(country)
    require(
        subdivisions is not None,
        f"holidays must be an ISO 3166 country code such as US, or a subdivision such as GB-SCT; "
        f"got {quote_value(code)}.",
    )
    require(
        not subdivision or subdivision in (subdivisions or ()),
        f"holidays names an unknown subdivision: {quote_value(code)}. Those of {country} are: "
        f"{', '.join(subdivisions or ['none'])}.",
    )


def build_holiday_feature(timeline: TimeIndex, times: Floats, code: str) -> Holiday:
    """Return a feature with an empty table, for the ascending `times` and the following years.

    A day or week is labelled with its holiday, or as the neighbour of one. A month or quarter is
    labelled only if its holidays differ between years, as the annual season covers the others.
    """
    step = max(timeline.period, Frequency(DAY), key=lambda frequency: frequency.length)
    past, future_count = np.unique(np.floor(times)), round(_FUTURE_YEARS * YEAR / step.length)
    starts = np.floor(np.r_[past, step.generate_next_times(past, future_count)])
    calendar = _list_holidays(code, starts, includes_observed=not step.months)
    days = calendar.index.to_numpy(float)
    if step.months:
        # A quarter is labelled with a date in its first or its last month.
        periods = (
            to_month_indices(days) // step.months - to_month_indices(starts[:1]) // step.months
        )
        slots = pd.Series(to_month_indices(days) % 12 // step.months, calendar.index)
        is_moving = slots.groupby(calendar).transform("nunique").to_numpy() > 1
        moving = calendar[is_moving].groupby(periods[is_moving]).first()
        months = pd.Series(
            to_datetime_index(starts).to_period("M").strftime("Q%q" if step.months == 3 else "%B")
        )
        months = months[np.isin(to_month_indices(starts) % 12 // step.months, slots[is_moving])]
        labels = months + " with " + moving.reindex(months.index, fill_value="no moving holiday")
    else:
        labels = calendar.groupby((days - starts[0]) // step.length).first()
        labels = labels.reindex(range(len(starts)))
        labels = labels.fillna("After " + labels.shift(1)).fillna("Before " + labels.shift(-1))
        labels = labels.dropna()
    dates = tuple(starts[labels.index].tolist())
    return Holiday(timeline.column, 0, (), (), (), dates, tuple(labels))


def _list_holidays(code: str, days: Floats, includes_observed: bool) -> pd.Series[str]:
    """Return the English holiday names by serial day, for the years that `days` span."""
    import holidays

    country, _, subdivision = code.upper().partition("-")
    first, last = to_datetime_index(days[[0, -1]]).year
    calendar = holidays.country_holidays(
        country, subdivision, range(first, last + 1), observed=includes_observed, language="en_US"
    )
    names = {
        to_serial_day(day): _NAME_QUALIFIERS.sub("", calendar.get_list(day)[0]) for day in calendar
    }
    for easter in to_serial_days(
        pd.date_range(f"{first}", f"{last + 1}", freq=pd.offsets.Easter())
    ):
        names = {easter + offset: name for offset, name in _EASTER_DAYS.items()} | names
    return pd.Series(names, dtype=object).sort_index()
