"""Records to assets to rows to readings, with no I/O. `fleet.Fleet` is the way in."""
