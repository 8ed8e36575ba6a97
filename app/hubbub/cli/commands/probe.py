"""`hubbub probe`: what one camera or a whole list sends, or what is wrong."""

import sys
from argparse import Namespace
from collections import Counter

from hubbub.cli.common import table
from hubbub_core.contracts.vocabulary import CameraState, MicrophoneProblem
from hubbub_core.errors import HubbubError
from hubbub_core.settings.address import check_trust, parse_address, parse_fingerprint
from hubbub_core.settings.reading.loading import load_settings
from hubbub_core.spreadsheet import as_csv
from hubbub_ingest.cameras.probe import probe, probe_all

_ADVICE = {
    MicrophoneProblem.TOO_QUIET: "turn the microphone's volume up, until a running train reads about -45 dBFS",
    MicrophoneProblem.CLIPPING: "turn the microphone's volume down",
    MicrophoneProblem.AUTOMATIC_GAIN: "switch the camera's automatic gain control (AGC) off, and set a fixed volume",
    MicrophoneProblem.NOISE_SUPPRESSION: "switch the camera's noise filter off",
    MicrophoneProblem.NARROW_BAND: "choose a codec of 16 kHz, if the camera has one",
    MicrophoneProblem.HUM: "check the shield and the earth of the microphone's cable, and the camera's power supply",
}


def main(options: Namespace) -> int:
    if (options.url is None) == (options.config is None):
        raise HubbubError("give either a camera's URL, or --config FILE to try all of its cameras")
    if options.csv if options.url else options.ca_file or options.fingerprint:
        raise HubbubError("--csv goes with --config, and --ca-file and --fingerprint go with a URL")
    return _try_one(options) if options.url else _try_all(options)


def _try_all(options: Namespace) -> int:
    if not (cameras := [it for it in load_settings(options.config).cameras if it.enabled]):
        raise HubbubError(f"{options.config}: cameras: there is no enabled camera to try")
    findings = probe_all([it.address for it in cameras], options.seconds)
    rows = [("id", "train", "coach", "address", "state", "level_dbfs", "audio", "detail", "problems")]
    for camera, found in zip(cameras, findings, strict=True):
        level = f"{found.level_db:.0f}" if found.audio else ""
        place = camera.id, camera.train or "", camera.coach or "", str(camera.address)
        rows.append((*place, found.state, level, found.audio, found.detail, ", ".join(found.problems)))
    if options.csv:
        sys.stdout.buffer.write(
            as_csv([*row[:5], int(row[5]) if row[5][-1:].isdigit() else row[5], *row[6:]] for row in rows).encode(
                "utf-8-sig"
            )
        )
    else:
        print(table(rows))
    states = Counter(found.state for found in findings)
    print(", ".join(f"{count} {state}" for state, count in states.most_common()), file=sys.stderr)
    for problem, count in Counter(it for found in findings for it in found.problems).most_common():
        print(f"{count} {problem}: {_ADVICE[problem]}", file=sys.stderr)
    return 0 if states.keys() == {CameraState.LISTENING} else 1


def _try_one(options: Namespace) -> int:
    try:
        fingerprint = None if options.fingerprint is None else parse_fingerprint(options.fingerprint)
        address = parse_address(options.url, ca_file=options.ca_file, fingerprint=fingerprint)
        check_trust([address])
    except ValueError as error:
        raise HubbubError(str(error)) from None
    print(f"address  {address}", flush=True)
    found = probe(address, options.seconds)
    if found.audio:
        print(f"audio    {found.audio}")
        print(f"level    {found.level_db:.0f} dBFS, peak {found.peak_db:.0f} dBFS, over {found.heard_s:.1f} s")
    print(f"state    {found.state}" + (f": {found.detail}" if found.detail else ""))
    for problem in found.problems:
        print(f"problem  {problem}: {_ADVICE[problem]}")
    if found.checks and MicrophoneProblem.AUTOMATIC_GAIN not in found.checks:
        print("untested automatic gain: try --seconds 30, and talk loudly near the microphone a few times, with pauses")
    return 0 if found.state is CameraState.LISTENING else 1
