"""What the pages call the values that the API and the database name in English."""

from hubbub_console.language.translation import Text

KINDS = {
    "aggression": Text("aggression"),
    "distress": Text("distress"),
    "scream": Text("scream"),
    "bang": Text("bang"),
    "glass": Text("glass"),
    "disruptive": Text("disruptive"),
    "keyword": Text("keyword"),
    "abuse": Text("abuse"),
    "quiet_car": Text("quiet car"),
}
SEVERITIES = {"low": Text("low"), "medium": Text("medium"), "high": Text("high"), "critical": Text("critical")}
STATUSES = {"new": Text("new"), "acknowledged": Text("acknowledged"), "resolved": Text("resolved")}
VERDICTS = {"real": Text("real"), "false": Text("false")}
TAGS = {
    "test": Text("test"),
    "late": Text("late"),
    "shadow": Text("shadow"),
    "muted": Text("muted"),
    "escalated": Text("escalated"),
}
ROLES = {"viewer": Text("viewer"), "operator": Text("operator"), "admin": Text("admin")}
CAMERA_STATES = {
    "listening": Text("listening"),
    "unreachable": Text("unreachable"),
    "wrong password": Text("wrong password"),
    "no audio track": Text("no audio track"),
    "stalled": Text("stalled"),
    "flat": Text("flat"),
    "clipping": Text("clipping"),
    "unheard": Text("unheard"),
    "unwatched": Text("unwatched"),
}
DEAF = Text("deaf")
TRAIN_STATES = {
    "listening": Text("listening"),
    "deaf": Text("all microphones deaf"),
    "out of reach": Text("out of reach"),
    "out of service": Text("out of service"),
}
UNREACHABLE_ALONE = Text("The rest of its train is heard. Check the camera's power and network.")
ADVICE = {
    "unreachable": Text("The train may be in a tunnel or switched off. If not, check the camera's power and network."),
    "wrong password": Text("The camera refuses the login. Correct its user name or password in the settings."),
    "no audio track": Text("The stream has no sound. Switch audio on in the camera's own settings."),
    "stalled": Text("The camera is connected but sends no sound. If this lasts, restart the camera."),
    "flat": Text("The signal is constant. Check that the microphone is plugged in and that its volume is not zero."),
    "clipping": Text("The sound is too loud and distorts. Turn the microphone's volume down in the camera."),
    "unheard": Text("Its sound does not reach alerting. Check ingest, vad, ser and Triton."),
    "unwatched": Text("Alerting has not reported on it, so it can raise no alarm. Check that alerting is running."),
}
MICROPHONE_PROBLEMS = {
    "too quiet": Text("too quiet"),
    "clipping": Text("clipping"),
    "automatic gain": Text("automatic gain"),
    "noise suppression": Text("noise suppression"),
    "narrow band": Text("narrow band"),
    "hum": Text("hum"),
}
MICROPHONE_ADVICE = {
    "too quiet": Text("Turn the microphone's volume up, until a running train reads about -45 dBFS."),
    "clipping": ADVICE["clipping"],
    "automatic gain": Text("Switch the camera's automatic gain control (AGC) off, and set a fixed volume."),
    "noise suppression": Text("Switch the camera's noise filter off."),
    "narrow band": Text("It has no treble. Choose a codec of 16 kHz, if the camera has one."),
    "hum": Text("Check the shield and the earth of the microphone's cable, and the camera's power supply."),
}

# The entries of the audit log, by what their subject is.
ALARM_ENTRIES = {
    "acknowledge": Text("acknowledged the alarm"),
    "resolve": Text("resolved the alarm"),
    "escalate": Text("escalated the alarm"),
    "notify_crew": Text("asked to call the crew"),
    "delivered": Text("delivered"),
    "not delivered": Text("not delivered"),
    "call withdrawn": Text("call withdrawn"),
    "nobody called": Text("called nobody"),
    "link opened": Text("opened the crew's link"),
    "revoke_link": Text("revoked the crew's link"),
    "listened": Text("listened"),
    "clip fetched": Text("fetched the clip"),
    "spectrogram seen": Text("saw the spectrogram"),
    "hold": Text("asked to hold the clip"),
    "held copy made": Text("held copy made"),
    "hold failed": Text("hold failed"),
    "release": Text("released the clip"),
    "held copy deleted": Text("held copy deleted"),
    "clip exported": Text("exported the clip"),
    "evidence exported": Text("exported the evidence"),
    "evidence checksum": Text("checksum of the evidence"),
    "clip erased": Text("erased the clip"),
    "note erased": Text("erased a note"),
}
CAMERA_ENTRIES = {
    "mute": Text("muted the camera"),
    "unmute": Text("unmuted the camera"),
    "turn": Text("asked the camera to turn"),
    "turned": Text("the camera turned"),
    "not turned": Text("the camera did not turn"),
    "reconnect": Text("asked to connect now"),
    "test_alarm": Text("sent a test alarm"),
    "gap": Text("gap in the sound"),
    "camera failed": Text("the camera failed"),
    "camera recovered": Text("the camera is heard again"),
    "camera removed": Text("the failed camera was removed"),
    "settings changed": Text("settings changed"),
    "settings refused": Text("settings refused"),
}
TRAIN_ENTRIES = {
    "mute_train": Text("muted the train"),
    "unmute_train": Text("unmuted the train"),
    "out_of_service": Text("marked the train out of service"),
    "in_service": Text("put the train back in service"),
    "out of reach": Text("the train is out of reach"),
    "heard again": Text("the train is heard again"),
}
USER_ENTRIES = {
    "logged in": Text("logged in"),
    "signed on": Text("logged in through single sign-on"),
    "no role": Text("was refused for lack of a role"),
    "logged out": Text("logged out"),
    "wrong password": Text("wrong password"),
    "password changed": Text("changed their password"),
    "password reset": Text("made a new password or token"),
    "user added": Text("added a user"),
    "role changed": Text("changed a role"),
    "user removed": Text("removed a user"),
}
ENTRIES = {
    **ALARM_ENTRIES,
    **CAMERA_ENTRIES,
    **TRAIN_ENTRIES,
    **USER_ENTRIES,
    "fleet summary": Text("many changes in the fleet"),
    "export": Text("exported the judged clips"),
    "retention set": Text("set the retention periods"),
    "retention applied": Text("deleted old records"),
    "outage": Text("outage"),
    "restored": Text("restored a backup"),
}


def name_of_entry(what: str) -> Text | str:
    if (verb := what.removesuffix(" refused")) != what:
        return Text("%(action)s, which was refused", action=ENTRIES.get(verb, verb))
    return ENTRIES.get(what, what)
