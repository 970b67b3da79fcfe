"""All the statistics: arrays in, arrays out, with no socket, disk or clock."""
