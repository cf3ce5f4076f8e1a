"""A file for each tab, and for the larger parts of one."""
