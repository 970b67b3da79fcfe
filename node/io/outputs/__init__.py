"""`--output`: the newest state of each series that changed, for files, MQTT and InfluxDB."""
