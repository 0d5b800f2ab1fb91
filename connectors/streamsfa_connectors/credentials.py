"""Secrets are kept out of a config, which only says where they are."""

import os
from pathlib import Path


def read_secret(key: str, variable: str | None, file: Path | None, base: Path) -> str | None:
    """Return the secret that the settings `<key>_env` or `<key>_file` point to, if either does."""
    if variable is not None and file is not None:
        raise ValueError(f"{key}_env and {key}_file are both set: keep one")
    if file is not None:
        return (base / file).read_text(encoding="utf-8-sig").rstrip("\r\n")
    if variable is not None and variable not in os.environ:
        # The name is left out, since people paste the secret itself there by mistake.
        raise ValueError(f"the environment variable that {key}_env names is not set")
    return None if variable is None else os.environ[variable]
