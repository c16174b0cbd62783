"""Relays RFB between the display port and the X server."""
