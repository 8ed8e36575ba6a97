"""Where each train is, from a GTFS-Realtime feed."""
