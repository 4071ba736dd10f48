import gzip

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.profiles.graphs import accuracy, graph_of, planted, refreshed, view_of
from trustream.errors import UsageError
from trustream.refresh.digests import weighted_pairs
from trustream.refresh.text import hashed_text, words_of
from trustream_core.graph.kinds import Relation
from trustream_core.profiles.config import RelationWeights

WORDS = {"Fox": [3, 0], "fox": [9, 9], "hen": [0, 4], "跑步": [-1, 0], "unused": [1, 1]}
TEXT = "".join(f"{word} {x} {y}\n" for word, (x, y) in WORDS.items()).encode()
BINARY = [f"{word} ".encode() + np.array(row, "<f4").tobytes() for word, row in WORDS.items()]


@pytest.mark.parametrize(
    ("there", "back", "weight"),
    [
        (Relation.TRUST, 0, [1]),
        (Relation.TRUST, Relation.DISTRUST, []),
        (Relation.TRUST | Relation.FOLLOW, Relation.DISTRUST, [2]),
        (Relation.FOLLOW, Relation.FOLLOW | Relation.SUPPORT, [6]),
        (Relation.FORWARD, 0, []),
    ],
)
def test_relations_make_a_links_weight(there, back, weight):
    view = view_of([{}, {}], [(0, 1)])
    view.relations[0] = there, back
    weights = RelationWeights(trust=1, follow=2, support=4, forward=0)
    assert weighted_pairs(view, weights)[1].tolist() == weight


@given(st.lists(st.text(), min_size=1))
def test_any_text_becomes_a_unit_row_or_none(texts):
    words = words_of(pl.Series(texts))
    text = hashed_text(words)
    lengths = (text.words @ text.grams).power(2).sum(axis=1)
    assert_allclose(lengths, words.list.len().to_numpy() > 0, rtol=1e-4)


def test_inflections_are_near_and_case_and_width_do_not_matter():
    wide = "".join(chr(ord(letter) + 0xFEE0) for letter in "RUNNER")
    text = hashed_text(words_of(pl.Series(["runner", wide, "runners", "cook"])))
    rows = (text.words @ text.grams).toarray()
    same, inflected, other = rows[1:] @ rows[0]
    assert (same, other) == (pytest.approx(1), 0)
    assert inflected > 0.4


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("w.txt", b"5 2\n" + TEXT),
        ("glove.txt", TEXT),
        ("w.bin", b"5 2\n" + b"\n".join(BINARY) + b"\n"),
        ("w.bin.gz", gzip.compress(b"5 2\n" + b"".join(BINARY), mtime=0)),
    ],
    ids=["text", "no header", "binary", "compressed"],
)
def test_a_word2vec_file_encodes_users_and_label_names(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    users = [{"name": "FOX", "text": "and hen", "labels": ["hen"]}, {"text": "我爱跑步"}, {}]
    found = graph_of(users, word2vec=str(tmp_path / name)).vectors
    assert_allclose(found, [[0.6, 0.8], [-1, 0], [0, 0], [0, 1]], atol=1e-6)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "starts with neither"),
        (b"a poem, not vectors\n", "starts with neither"),
        (b"5 2\n" + b"".join(BINARY)[:-3], "middle of a vector"),
        (b"hen 1 2\nfox 1\n", "2 finite numbers"),
    ],
)
def test_a_bad_word2vec_file_is_named(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "w").write_bytes(content)
    with pytest.raises(UsageError, match=f"profiles.word2vec.*{cause}"):
        graph_of([{"text": "fox"}], word2vec=str(tmp_path / "w"))


def test_word_vectors_carry_labels_to_words_that_no_labelled_user_wrote(tmp_path):
    lines = (f"w{at} " + " ".join(map(str, np.eye(3)[at % 3])) for at in range(300))
    (tmp_path / "w").write_text("\n".join(lines))
    users, _, truth = planted()
    users = [user | {"text": f"w{at}"} for at, user in enumerate(users)]
    assert accuracy(refreshed(users, word2vec=str(tmp_path / "w")), truth) == 1
