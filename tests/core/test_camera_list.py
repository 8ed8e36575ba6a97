"""The list of cameras, as people save it from a spreadsheet."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub_core.errors import SettingsError
from hubbub_core.settings.reading.loading import load_settings

CLEAN = (
    "id,url,train,coach,clips,kinds,presets,línia\n"
    "9713-1,rtsp://192.0.2.1/101,9713,01,true,,,L1 Fondo\n"
    '9713-cab,rtsp://192.0.2.2/101,9713,cab,false,"scream, bang",doors=1,L1 Glòries\n'
)


def load(folder, content):
    (folder / "cameras.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    (folder / "hubbub.yaml").write_text("cameras: cameras.csv\n")
    return load_settings(folder / "hubbub.yaml").cameras


def test_empty_cells_are_defaults_and_unknown_columns_are_labels(tmp_path):
    first, cab = load(tmp_path, CLEAN)
    assert (first.coach, first.clips, first.presets, first.labels) == ("01", True, {}, {"línia": "L1 Fondo"})
    assert (cab.clips, cab.kinds, cab.presets) == (False, {"scream", "bang"}, {"doors": "1"})


@given(
    separator=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    above=st.sampled_from([[], [["sep=;"]], [["Cameras of line 1"], []]]),
    words=st.sampled_from([("TRUE", "FALSE"), ("VERDADERO", "FALSO"), ("Sí", "No"), ("1", "0")]),
    padding=st.sampled_from(["", " ", "\xa0"]),
    empty=st.integers(0, 2),
)
def test_however_it_was_saved_it_gives_the_same_cameras(
    tmp_path_factory, separator, line_end, quoting, encoding, above, words, padding, empty
):
    header, *rows = csv.reader(io.StringIO(CLEAN.replace("true", words[0]).replace("false", words[1])))
    header[:2] = "ID", "Url"
    text, table = (
        io.StringIO(),
        [[it.replace(" ", padding or " ") + padding for it in row] + [""] * empty for row in (header, *rows)],
    )
    writer = csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting)
    writer.writerows([*above, *table, *[[""] * len(header)] * empty])
    folder = tmp_path_factory.mktemp("list")
    assert load(folder, text.getvalue().encode(encoding)) == load(folder, CLEAN)


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ("name,address\na,mic:\n", "columns id and url"),
        ("id,url\n", "lists no camera"),
        ("id,url,clip\na,mic:,no\n", "line 1: did you mean clips by clip"),
        ("id,url,Sensitivty\na,mic:,low\n", "did you mean sensitivity"),
        ("id,url,Train no.\na,mic:,1\n", "did you mean train by Train no."),
        ("id,url,train,coach\na,mic:,1,1\nb,mic:,,2\n", "line 3: it has a coach and no train"),
        ("id,url,train,Train\na,mic:,1,2\n", "two columns"),
        ("id,url,admin pwd\na,mic:,hunter2\n", "would be sent with every event"),
        ("id,url,spare\na,mic:,rtsp://admin:hunter2@h/\n", "line 2: spare holds a password"),
        ("id,url\na,mic:\nb,mic:,hunter2\n", "line 3: column 3 has no title"),
        ("id,url,shadow\na,mic:,no\n\nb,mic:,hunter2\n", "line 4: shadow: "),
        ("id,url\na,mic:\nb,\n", "line 3: url: Field required"),
        ("id,url\na,mic:\na,mic:\n", "2 cameras have the id 'a'"),
        ('id,url\na,"mic:hunter2\n', "quotation mark"),
        ("id,url,train\na,mic:,1\nb,mi", "half written"),
        (b"PK\x03\x04....", "save it as CSV"),
    ],
)
def test_a_wrong_list_is_refused_with_its_line_and_no_secret(tmp_path, content, says):
    with pytest.raises(SettingsError, match=says) as refusal:
        load(tmp_path, content)
    assert "hunter2" not in str(refusal.value)
