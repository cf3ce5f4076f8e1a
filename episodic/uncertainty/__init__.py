"""Prediction intervals and novelty detection."""
