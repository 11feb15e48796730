from line.rig import configure, start, start_on_each  # noqa: F401
