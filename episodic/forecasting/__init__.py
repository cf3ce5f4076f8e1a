"""Trend, seasonality and the forecast horizon."""
