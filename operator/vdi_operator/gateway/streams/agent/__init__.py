"""Streams between a client and the desktop agent.

The person controls their agent, so nothing that it sends is trusted. It refuses with a short code, for which the
gateway has its own words, and its JSON is bounded and validated.
"""
