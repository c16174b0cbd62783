"""Relays the X server's RFB to the display port, and sends motion as H.264.

A quiet screen is TigerVNC's to send, and its bytes pass unchanged. When its updates show that an area keeps
changing, the relay stops asking TigerVNC for that area, and a child process captures and encodes it. Once the
area is at rest, TigerVNC sends it again without loss.

    server.py           sockets, and a thread for each viewer
    relay.py            one viewer's state, with no I/O. It uses:
      client_messages.py, server_messages.py   the two RFB parsers
      video.py          starts and stops the video
      motion.py         finds the moving area
      flow.py           when the next frame may go, and how large it may be
      updates.py        what TigerVNC is asked to send meanwhile
    encoder_process.py  starts the child and talks to it
    budget.py           who may have a child, and whether there is memory for it
    encoder.py          the child. It uses capture.py, changes.py, rate_control.py, nv12.py and h264.py

The relay's process lives as long as the desktop, so it imports neither asyncio nor a codec.
"""
