"""Speed and detection figures, each beside a peer."""
