"""Phrases as token ids, and the shape of the BERT that reads them. Both are kept with a run."""

import json
import os
import string
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from input_pipeline.directions import restatements
from rs_core.errors import UserError
from rs_core.files import written_whole
from rs_core.weights.hub import fetching, model_file
from tacmt_jax.bert import BertShape
from tacmt_jax.config import RELEASED_WORDS, TACMTConfig, TextConfig

PADDING = 0
_SPECIAL = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")


@dataclass(frozen=True)
class Text:
    tokenizer: Tokenizer
    bert: BertShape

    def __post_init__(self) -> None:
        # Some tokenizers come set to cut long text. "[PAD]" in a phrase is only text.
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        self.tokenizer.encode_special_tokens = True

    def tokenize(self, phrases: Sequence[str], config: TACMTConfig) -> np.ndarray:
        """[N, T] int32 ids, padded with 0 to hold the longest phrase. No word is ever cut."""
        rows = [encoding.ids for encoding in self.tokenizer.encode_batch(list(phrases))]
        limit = self.bert.max_position_embeddings
        for phrase, row in zip(phrases, rows, strict=True):
            if len(row) <= 2:  # [CLS] and [SEP]
                raise UserError("A phrase is empty. Say what to look for.")
            if len(row) > limit:
                raise UserError(
                    f"The phrase '{phrase[:40]}...' has {len(row)} tokens, and the text encoder "
                    f"reads at most {limit}. Shorten it."
                )
        longest = max([RELEASED_WORDS if config.released else 16, *map(len, rows)])
        tokens = np.full((len(rows), min(-(-longest // 8) * 8, limit)), PADDING, np.int32)
        for padded, row in zip(tokens, rows, strict=True):
            padded[: len(row)] = row
        return tokens

    def spell(self, tokens: np.ndarray) -> str:
        return self.tokenizer.decode(tokens.tolist())

    def write(self, folder: Path) -> None:
        with written_whole(folder / "tokenizer.json") as draft:
            self.tokenizer.save(str(draft))
        with written_whole(folder / "bert.json") as draft:
            draft.write_text(json.dumps(asdict(self.bert), indent=2))


def read_text(folder: Path) -> Text:
    """What `Text.write` wrote. It needs neither `transformers` nor the network."""
    tokenizer = Tokenizer.from_str((folder / "tokenizer.json").read_text(encoding="utf-8"))
    return Text(tokenizer, BertShape(**json.loads((folder / "bert.json").read_bytes())))


def new_text(config: TextConfig, phrases: Iterable[str]) -> Text:
    """The text side of a new run: a pretrained BERT's, or one made for these phrases."""
    if config.pretrained:
        shape = _pretrained_shape(config.pretrained)
        return Text(pretrained_tokenizer(config.pretrained), shape)
    tokenizer = _tokenizer_for(phrases)
    width = config.width
    return Text(
        tokenizer,
        BertShape(tokenizer.get_vocab_size(), width, config.layers, width // 16, 4 * width),
    )


def pretrained_tokenizer(model: str) -> Tokenizer:
    """The tokenizer of a BERT on the hub or in a folder."""
    with fetching(f"the tokenizer of '{model}' (vocab.txt or tokenizer.json)"):
        tokenizer = _bert_tokenizer_class().from_pretrained(os.path.expanduser(model))  # noqa: PTH111
    if tokenizer.pad_token_id != PADDING or len(tokenizer) <= len(_SPECIAL):
        raise UserError(f"'{model}' has no WordPiece vocabulary that starts with [PAD].")
    return tokenizer.backend_tokenizer


def _pretrained_shape(model: str) -> BertShape:
    config = json.loads(model_file(model, "config.json").read_bytes())
    if config.get("model_type", "bert") != "bert" or config.get("hidden_act", "gelu") != "gelu":
        raise UserError(f"'{model}' is not a plain BERT. Try google-bert/bert-base-uncased.")
    return BertShape(**{f.name: config[f.name] for f in fields(BertShape) if f.name in config})


def _tokenizer_for(phrases: Iterable[str]) -> Tokenizer:
    """Knows these phrases' words and the direction words, and spells out any other."""
    bert_tokenizer = _bert_tokenizer_class()
    splitter = bert_tokenizer().backend_tokenizer
    everything = " ".join(text for p in set(phrases) for text in restatements(p) if text)
    pieces = splitter.pre_tokenizer.pre_tokenize_str(splitter.normalizer.normalize_str(everything))
    words = {word for word, _ in pieces}
    letters = set(string.ascii_lowercase + string.digits + string.punctuation).union(*words)
    vocabulary = [*_SPECIAL, *sorted(words | letters | {f"##{letter}" for letter in letters})]
    return bert_tokenizer(vocab={word: i for i, word in enumerate(vocabulary)}).backend_tokenizer


def _bert_tokenizer_class() -> Any:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")  # it laments PyTorch's absence
    from transformers import BertTokenizer

    return BertTokenizer
