import msgspec
import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support
from sklearn.preprocessing import MultiLabelBinarizer

from tests.profiles.graphs import TOPICS, graph_of, planted, refreshed, view_of
from trustream.errors import UsageError
from trustream.evaluate.baselines import ABLATIONS, MODELS
from trustream.evaluate.profiles import compare
from trustream.settings import Settings


def test_every_model_learns_a_plain_signal():
    users, pairs, truth = planted()
    users = [user | {"text": TOPICS[at % 3]} for at, user in enumerate(users)]
    report = compare(view_of(users, pairs), Settings(), truth=dict(list(truth.items())[90:]))
    assert list(report.models) == list(MODELS)
    assert all(model.decided.macro.f1.mean > 0.9 for model in report.models.values())


def test_every_ablation_changes_the_scores():
    users, pairs, _ = planted()
    users[0]["labels"] = ["art", "food"]
    graph, config = graph_of(users, pairs), Settings().profiles
    models = ABLATIONS | {name: MODELS[name] for name in ("gcn", "gcn-ia", "default")}
    assert len({model(graph, config).scores.tobytes() for model in models.values()}) == len(models)


def test_figures_are_scikit_learns_for_the_published_profiles():
    users, pairs, truth = planted(homophily=0.5)
    truth = dict(list(truth.items())[90:]) | {"299": ["sport", "unseen"]}
    report = compare(view_of(users, pairs), Settings(), models=["default"], truth=truth)
    decided = [profile.labels for profile in refreshed(users, pairs).records()][90:]
    encode = MultiLabelBinarizer().fit(truth.values()).transform
    scores = msgspec.to_builtins(report)["models"]["default"]["decided"]
    for average, found in [("micro", scores["micro"]), ("macro", scores["macro"])]:
        expected = precision_recall_fscore_support(
            encode(truth.values()), encode(decided), average=average, zero_division=0
        )
        assert [figure["mean"] for figure in found.values()] == pytest.approx(
            expected[:3], abs=1e-4
        )
    assert scores["labels"]["unseen"]["recall"]["mean"] == 0


def test_held_out_labels_reach_no_model():
    random = np.random.default_rng(0)
    users = [
        {"labels": list(random.choice(list("abcdefgh"), 2, replace=False))} for _ in range(300)
    ]
    models = ["svm", "mlp-ia", "label-propagation"]
    report = compare(view_of(users, planted()[1]), Settings(), models=models, splits=3)
    assert (report.users, report.splits, list(report.skipped)) == (60, 3, ["svm"])
    for model in report.models.values():
        assert model.top_k.micro.f1.mean < 0.35
        assert model.top_k.micro.f1.spread > 0


@pytest.mark.parametrize(
    ("users", "options", "cause"),
    [
        ([{"labels": ["a"]}] * 9, {"models": ["oracle"]}, "No profile model is called 'oracle'"),
        ([{"labels": ["a"]}] * 9, {"splits": 0}, "at least 1"),
        ([{"labels": ["a"]}] * 9, {"truth": {"stranger": ["a"]}}, "nobody to score"),
        ([{}], {}, "nobody to score"),
        ([{"labels": ["a"]}], {}, "left to learn from"),
    ],
)
def test_an_impossible_comparison_says_why(users, options, cause):
    with pytest.raises(UsageError, match=cause):
        compare(view_of(users), Settings(), **options)
