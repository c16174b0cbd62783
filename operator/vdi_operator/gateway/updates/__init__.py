"""Pushes what a portal shows over one websocket, so that an open page costs nothing while nothing changes.

    caches ──▶ changes.py ──topics──▶ dispatcher.py ──marks──▶ stream.py ──▶ a message with what differs

A stream holds no queue, only marks on the parts that may be out of date. Changes therefore merge, and a reader who
is slow costs no more memory than one who is quick. `reviewer.py` asks about permissions when they may have changed.
"""
