"""Records in, readings out, for any number of assets. No I/O and no clock."""
