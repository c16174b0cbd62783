"""Pages and counts of the sessions that a person may see, at a cost that does not grow with their number."""
