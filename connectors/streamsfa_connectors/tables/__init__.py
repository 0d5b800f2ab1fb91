"""Files as loggers and people write them. `files.read_file` is the way in."""
