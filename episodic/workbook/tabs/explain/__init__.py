"""The Why and Explore tabs."""
