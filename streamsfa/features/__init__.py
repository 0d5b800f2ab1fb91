"""Ways to widen or condense sensor values before they are analysed."""
