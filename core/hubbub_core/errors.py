"""The errors that users can mend themselves."""


class HubbubError(Exception):
    """Bad input. The message is one line that names the cause and is safe to show."""


class UnreadableAudioError(HubbubError):
    """A file or an array that holds no audio we can use."""


class SettingsError(HubbubError):
    """A wrong setting, profile or manifest."""
