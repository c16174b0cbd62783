"""The gateway: the portal, the JSON API, and the way into each desktop. It keeps no state of its own."""
