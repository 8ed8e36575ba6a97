"""`hubbub adapt`: learns the harmless sounds of a site from the verdicts on its alarms."""
