import math

import pytest

from hubbub_core.errors import SettingsError
from hubbub_training.data.manifest import read_manifest
from hubbub_training.data.split import source_folds

CLEAN = "path,label,group,start_s,end_s\nsub/a.wav,anger,José,1.5,4\nb.wav,baby_cry,Ann,,\n"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ("sub/a.wav", "b.wav"):
        (tmp_path / name).touch()

    def write_and_read(text, encoding="utf-8"):
        (tmp_path / "list.csv").write_bytes(text.encode(encoding))
        return read_manifest(tmp_path / "list.csv")

    return write_and_read


def test_a_row_is_a_whole_training_recording_unless_it_says_otherwise(read, tmp_path):
    part, whole = read(CLEAN)
    assert (part.path, part.group, part.start_s, part.end_s) == (tmp_path / "sub/a.wav", "José", 1.5, 4)
    assert (whole.label, whole.split, whole.start_s, whole.end_s) == ("baby_cry", "train", 0, math.inf)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace("1.5", "1,5"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "Recordings, May\n\n" + CLEAN + ",,,,\n\n",
        CLEAN.replace("path,label", "Path,LABEL").replace("anger", "Aggression").replace("baby_cry", "Baby cry"),
        CLEAN.replace("sub/", "sub\\"),
    ],
)
def test_a_manifest_as_a_spreadsheet_saves_it_reads_the_same(read, text):
    assert read(text) == read(CLEAN)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (CLEAN.replace("b.wav", "c.wav"), "line 3: no such file"),
        (CLEAN.replace("b.wav", "b" * 300), "line 3: file name too long"),
        (CLEAN.replace("anger", "angry"), "line 2: label is 'angry'; did you mean anger"),
        (CLEAN.replace("1.5", "soon"), "line 2: start_s is 'soon'"),
        (CLEAN.replace("1.5", '"1,500"'), "may mean 1.500 or 1500"),
        (CLEAN.replace("1.5", "1,5"), "line 2: it has more cells"),
        (CLEAN.replace("1.5", ""), "line 2: give both"),
        (CLEAN.replace("1.5", "9"), "before end_s"),
        ("path,label,spilt\nb.wav,anger,test", "did you mean split"),
        (
            "path,label,group,split\nb.wav,anger,x,test\nsub/a.wav,fear,x,",
            "group 'x' is in both test and train",
        ),
        ("file,class\nb.wav,anger", "no header row"),
        ("path,label\n", "no recordings"),
    ],
)
def test_a_wrong_manifest_is_refused_by_line_and_value(read, text, says):
    with pytest.raises(SettingsError, match=f"list.csv.*{says}"):
        read(text)


def test_a_manifest_in_another_encoding_says_how_to_save_it(read):
    with pytest.raises(SettingsError, match="CSV UTF-8"):
        read(CLEAN, "cp1252")


def test_folds_keep_corpora_whole_unless_one_has_a_class_to_itself(read):
    corpora = [("anger", "es"), ("anger", "pl"), ("anger", "it"), ("bang", "guns")]
    rows = [f"b.wav,{label},{corpus}/{n},{corpus}" for label, corpus in corpora for n in range(6)]
    fold_of = source_folds(read("\n".join(["path,label,group,corpus", *rows])), 3)
    folds = {corpus: sorted(fold_of[f"{corpus}/{n}"] for n in range(6)) for _, corpus in corpora}
    assert folds.pop("guns") == [0, 0, 1, 1, 2, 2]
    assert sorted(folds.values()) == [[0] * 6, [1] * 6, [2] * 6]
