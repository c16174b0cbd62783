"""Moves files between a client and the desktop agent, with backpressure in both directions."""
