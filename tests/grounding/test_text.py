import pytest

from rs_core.errors import UserError
from tacmt_jax.config import TACMTConfig, TextConfig
from tacmt_jax.text import new_text, read_text


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("text"), new_text(TextConfig(), ["The leftmost ship"])
    made.tokenizer.enable_truncation(8)  # as some hub tokenizers come
    made.write(folder)
    return read_text(folder)


@pytest.mark.parametrize("phrase", ["the rightmost ship", "an unseen word", "ship " * 300 + "end"])
def test_no_word_is_lost(text, phrase):
    assert text.spell(text.tokenize([phrase, "ship"], TACMTConfig())[0]) == phrase


def test_padding_cannot_be_typed(text):
    assert text.tokenize(["[PAD]"], TACMTConfig())[0, :5].all()


@pytest.mark.parametrize(("phrase", "cause"), [(" \t", "empty"), ("ship " * 511, "513 tokens")])
def test_phrases_that_cannot_be_read_are_refused(text, phrase, cause):
    with pytest.raises(UserError, match=cause):
        text.tokenize([phrase], TACMTConfig())
