"""Following files as they grow and rotate. `source.FileSource` is the way in."""
