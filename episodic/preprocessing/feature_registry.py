"""The feature classes that a workbook can store, by their `method`. Register a new one here."""

from episodic.preprocessing import features, text_features, time_features

FEATURES: dict[str, type[features.Feature]] = {
    feature.method: feature
    for feature in (
        features.Passthrough,
        features.Scaled,
        features.LogScaled,
        features.IsBlank,
        features.Cycle,
        features.IsWeekday,
        features.IsCategory,
        features.IsExactCategory,
        features.CategoryEffect,
        features.CodeEffect,
        features.CategoryRank,
        text_features.IsEmpty,
        text_features.HasOption,
        text_features.WordEffects,
        time_features.Trend,
        time_features.Season,
        time_features.CustomCycle,
        time_features.YearSeason,
        time_features.WeekdayOfMonth,
        time_features.LastWeekdayOfMonth,
        time_features.Holiday,
    )
}
