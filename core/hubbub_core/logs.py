"""Logs go to standard error: readable on a terminal, JSON Lines anywhere else."""

import sys

import structlog


def configure_logging() -> None:
    # Tracebacks are rendered as plain text: richer ones show local variables, and those may hold passwords.
    terminal = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
    renderers: list[structlog.typing.Processor] = (
        [terminal]
        if sys.stderr.isatty()
        else [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    )
    structlog.configure(
        processors=[structlog.processors.add_log_level, structlog.processors.TimeStamper("iso"), *renderers],
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
