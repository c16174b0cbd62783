"""Keeps the warm desktops of each VDIPool."""
