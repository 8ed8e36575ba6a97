"""The real servers that Hubbub talks to, each started on loopback."""
