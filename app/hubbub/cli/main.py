"""The command line. Each command's code is imported only when it runs."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from hubbub.cli.training import add_training_commands
from hubbub.cli.types import kinds, positive, speed
from hubbub_core.contracts.kinds import Kind
from hubbub_core.contracts.vocabulary import MONITOR_PORTS, Sensitivity
from hubbub_core.errors import HubbubError
from hubbub_core.settings.address import local_path


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if "://" in message or "@" in message:  # it quotes an argument that may hold a password
            message = "an address is not expected here, or it has a space and needs quotes"
        super().error(message)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"hubbub {version('hubbub')}")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    model = _Parser(add_help=False)
    model.add_argument("--profile", help="default, thesis, or a folder that `hubbub adapt` or `hubbub train` wrote")
    sensitivity = _Parser(add_help=False)
    sensitivity.add_argument(
        "--sensitivity", choices=list(map(str, Sensitivity)), help="higher catches more, and cries wolf more"
    )
    config = _Parser(add_help=False)
    config.add_argument("--config", type=local_path, metavar="FILE", help="a YAML file of settings")
    words = _Parser(add_help=False)
    words.add_argument("--words", action="store_true", help="also listen for cries for help; needs the words extra")
    words.add_argument("--abuse", action="store_true", help="as --words, and for threats and hate speech too")
    output = _Parser(add_help=False, parents=[config, model, sensitivity, words])
    output.add_argument("--quiet-car", action="store_true", help="also alarm when talk goes on")
    lines = output.add_mutually_exclusive_group()
    lines.add_argument("--json", action="store_true", help="print one JSON object per alarm")
    lines.add_argument("--scores", action="store_true", help="print one JSON object per scored window")
    output.add_argument(
        "--csv",
        type=local_path,
        nargs="?",
        const="-",
        metavar="FILE.csv",
        help="write the alarms as CSV, or print it",
    )
    output.add_argument("--kinds", type=kinds, help=f"only some of {','.join(Kind)}")
    output.add_argument("--report", type=local_path, metavar="FILE.html", help="write a page with playable clips")
    output.add_argument("--clips", type=local_path, metavar="FOLDER", help="save each alarm's clip as WAV")

    parser = _Parser(prog="hubbub", description="Hears quarrels, screams, bangs and breaking glass on trains.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    demo = commands.add_parser("demo", parents=[output], help="analyse a bundled recording")
    demo.add_argument("--console", action="store_true", help="then keep the console open on its alarms")

    analyze = commands.add_parser("analyze", parents=[output], help="find the alarms in recordings")
    analyze.add_argument("files", nargs="+", metavar="FILE", help="a recording, or a folder of them")
    analyze.add_argument("--join", action="store_true", help="analyse each camera's consecutive files as one recording")
    analyze.add_argument("--name-pattern", metavar="PATTERN", help="such as '{camera}_%%d-%%m-%%Y_%%H%%M%%S'")
    analyze.add_argument("--time-zone", metavar="ZONE", help="the recorder's, such as Europe/Madrid (this machine's)")
    analyze.add_argument("--start-from", choices=["name", "tag"], help="take a file's start time only from there")

    run = commands.add_parser("run", parents=[model, sensitivity, words], help="listen to live cameras")
    run.add_argument("config", type=local_path, metavar="CONFIG", help="a YAML file that lists the cameras")

    serve = commands.add_parser("serve", parents=[config, model, sensitivity], help="run one service, on Kafka")
    serve.add_argument("service", choices=list(MONITOR_PORTS))

    record = commands.add_parser("record", parents=[config], help="save the audio topic to a file")
    record.add_argument("file", type=local_path, metavar="FILE")
    record.add_argument("--camera", action="append", metavar="ID", help="only this one; may be repeated")
    record.add_argument("--last", type=positive, metavar="SECONDS", help="of the past (all that Kafka holds)")
    record.add_argument("--next", type=positive, metavar="SECONDS", help="go on recording for this long")

    replay = commands.add_parser("replay", parents=[config], help="play recordings or audio files through Kafka")
    replay.add_argument("files", nargs="+", metavar="FILE")
    replay.add_argument("--speed", type=speed, default="max", help="1 for real time, any other factor, or max")
    replay.add_argument("--json", action="store_true", help="print one JSON object per alarm")
    replay.add_argument("--expect", type=local_path, metavar="FILE", help="fail unless the alarms are those in FILE")

    password = commands.add_parser("password", parents=[config], help="give a user of the console a new password")
    password.add_argument("user", nargs="?", default="admin", metavar="USER", help="(%(default)s)")

    for name, does in ("backup", "save the console and the held clips"), ("restore", "put a backup back"):
        backup = commands.add_parser(name, parents=[config], help=does)
        backup.add_argument("file", type=local_path, metavar="FILE.zip", help="or - for standard output or input")
        backup.add_argument("--clips", choices=["folder", "s3"], help="where they are (s3, if it has a login)")

    probe = commands.add_parser("probe", parents=[config], help="try a camera, and say what it sends or what is wrong")
    probe.add_argument("url", nargs="?", metavar="URL", help="rtsp://user:password@host/path, or mic:")
    probe.add_argument("--csv", action="store_true", help="with --config, which tries all its cameras: print CSV")
    probe.add_argument("--seconds", type=positive, default=10, help="how long to listen (%(default)s)")
    probe.add_argument("--ca-file", type=local_path, metavar="FILE", help="for rtsps://: the CA to trust, as PEM")
    probe.add_argument("--fingerprint", metavar="SHA256", help="for rtsps://: the one certificate to trust")

    add_training_commands(commands, model, sensitivity)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle BLAS threads spin, and nothing here needs them
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options = _parser().parse_args(arguments)
        status: int = importlib.import_module(f"hubbub.cli.commands.{options.command}").main(options)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except HubbubError as error:
        print(f"hubbub: {error}", file=sys.stderr)
    except OSError as error:
        print(f"hubbub: {error.filename or 'cannot write'}: {error.strerror}", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 1
