"""Folders of recordings: which files they hold, when each began, and which follow each other."""
