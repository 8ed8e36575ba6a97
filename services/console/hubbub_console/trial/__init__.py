"""The trial report: what was listened to, what it raised, and what other thresholds or a candidate would have."""
