"""The daemon: config, loop, durable store and sinks. Clocks, threads and disks live here."""
