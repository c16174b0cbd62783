"""The desktop agent. It runs in the desktop's container, as the person, in two processes.

`vdi-agent display` relays the X server's RFB to the display port, and sends motion as video. `vdi-agent api`
serves everything else on the agent's port, with one route for each capability, so that the gateway can decide
by route and method. They are apart so that neither a transfer nor a crash in one of them stalls the other.

The agent only serves. It never calls out, and holds no credential of the cluster.
"""
