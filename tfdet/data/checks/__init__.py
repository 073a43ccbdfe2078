"""Checking and repairing labels, and reporting what was found."""
