import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub_core.errors import SettingsError
from hubbub_core.settings.phrases import PHRASES, URGING, fold
from hubbub_core.settings.reading.loading import load_settings
from hubbub_words.phrasebook import Phrasebook

BOOKS = {language: Phrasebook(phrases, URGING[language]) for language, phrases in PHRASES.items()}


@pytest.mark.parametrize(
    ("language", "transcript", "phrase"),
    [
        ("en", " HELP!", "help"),
        ("en", " Oh my God, somebody please help me!", "help"),
        ("en", " He's got a knife, call the police before he comes", "call the police"),
        ("en", " There\N{RIGHT SINGLE QUOTATION MARK}s a fire in the toilet.", "there's a fire"),
        ("es", " ¡LLAMAD A LA POLICIA!", "llamad a la policía"),
        ("fr", " A l'aide, vite !", "à l'aide"),
        ("en", " Can I help you with your bag?", None),
        ("en", " Thanks for your help.", None),
        ("en", " Help yourself.", None),
        ("en", " Help?", None),
        ("en", " Helpful. Fireworks!", None),
        ("en", " They didn't call the police.", None),
        ("es", " Gracias por tu ayuda.", None),
    ],
)
def test_a_cry_is_told_from_the_same_words_in_talk(language, transcript, phrase):
    assert BOOKS[language].cry_in(transcript, is_agitated=False, may_open=True) == phrase


def test_an_agitated_voice_need_only_open_with_the_phrase():
    assert BOOKS["en"].cry_in("Help he has a knife", is_agitated=True, may_open=True) == "help"


def test_the_end_of_a_sentence_that_was_cut_is_no_cry():
    assert BOOKS["en"].cry_in("help.", is_agitated=False, may_open=False) is None


@given(st.sampled_from([(language, it) for language in PHRASES for it in PHRASES[language]]), st.data())
def test_every_beginning_of_a_phrase_could_become_a_cry(listed, data):
    book, folded = BOOKS[listed[0]], f" {fold(listed[1])}"
    assert book.could_become_a_cry(folded[: data.draw(st.integers(0, len(folded)))])
    assert book.cry(folded) == listed[1]


def test_a_phrase_is_text_and_never_a_pattern():
    book = Phrasebook(["(stop.*", "Ñu+"], ())
    assert [book.cry_in(it, is_agitated=False, may_open=True) for it in ("Stop!", "Stopping!", "nu")] == [
        "(stop.*",
        None,
        "Ñu+",
    ]


def words_of(tmp_path, text):
    (tmp_path / "hubbub.yaml").write_text(text)
    return load_settings(tmp_path / "hubbub.yaml").words


def test_a_list_replaces_its_own_language_however_it_is_typed(tmp_path):
    phrases = words_of(
        tmp_path, "words:\n  phrases:\n    EN-gb: stop  it, help,\n    no: [hjelp, 112]\n    it:\n"
    ).all_phrases
    assert phrases == {
        **{it: PHRASES[it] for it in ("es", "fr", "ca")},
        "en": ("stop it", "help"),
        "no": ("hjelp", "112"),
    }


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("words: {phrases: [help]}", "under their language"),
        ("words: {phrases: {english: [help]}}", "language's code"),
        ("words: {phrases: {en: [help], EN: [fire]}}", "twice"),
        ("words: {phrases: {en: ['!!']}}", "1 to 8 words"),
        ("words: {phrase: {en: [help]}}", "did you mean phrases"),
        ("cameras: [{id: a, url: 'mic:', kinds: [keyword]}]", "keyword needs words.enabled"),
        ("cameras: [{id: a, url: 'mic:', kinds: [quiet_car]}]", "quiet_car needs quiet_car"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(tmp_path, text, says):
    with pytest.raises(SettingsError, match=says):
        words_of(tmp_path, text)


@pytest.mark.parametrize(
    ("transcript", "runs_on"),
    [(" Firewood.", True), (" Fire box", True), (" Fire fire fi", False), (" Help! Run", False), ("", False)],
)
def test_a_phrase_that_only_begins_something_else_is_noticed(transcript, runs_on):
    assert BOOKS["en"].runs_on(transcript) == runs_on
