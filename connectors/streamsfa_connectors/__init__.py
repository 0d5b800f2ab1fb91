"""Files and MQTT messages, decoded to batches of records."""
