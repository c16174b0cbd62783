"""Runs on the node itself, under the node's Python. So it imports only itself and the standard library."""
