"""Recognises speech, and keeps nothing of it but a cry for help or a kind of abuse."""
