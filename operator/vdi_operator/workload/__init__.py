"""One module for each kind of child: what to build, and what to read from a live one. No I/O."""
