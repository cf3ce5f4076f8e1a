"""The Summary tab and its sections."""
