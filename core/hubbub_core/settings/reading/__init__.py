"""How the settings are read from files and the environment, at the start and while Hubbub runs."""
