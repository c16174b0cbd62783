"""The gateway serves the portal and the JSON API, and proxies every connection to a desktop.

A sign-in is an encrypted cookie, and everything else is in the cluster, including sign-outs (see `records.py`).
So any replica can serve any request.

`process.py` starts it, and `app.py` routes each request. `auth/` finds out who is asking and what they may
do, `api/` holds the handlers, `streams/` carries desktop traffic, `activity/` reports input to the operator,
`presence/` knows who is connected, and `portal/` serves the pages.
"""
