"""River's `BiasedMF`, as every peer that uses River has it. As a script, it replays LOG into OUT.

It has trustream's rank and plain SGD, which is River's cheapest optimiser. The step of 0.1 is ten
times River's default, which learns little in one pass.
"""

import sys
from pathlib import Path
from typing import Any

from river import optim, reco


def new_model() -> reco.BiasedMF:
    step = optim.SGD(0.1)
    return reco.BiasedMF(n_factors=8, bias_optimizer=step, latent_optimizer=step, seed=0)


def answer(model: reco.BiasedMF, event: dict[str, Any]) -> dict[str, Any]:
    """Predict, then learn. The record has half of the fields of trustream's."""
    src, dst, actual = event["src"], event["dst"], event["type"]
    p_trust = model.predict_one(src, dst)
    model.learn_one(src, dst, float(actual == "trust"))
    predicted = "trust" if p_trust > 0.5 else "distrust"
    return {
        "src": src,
        "dst": dst,
        "p_trust": p_trust,
        "predicted": predicted,
        "actual": actual,
        "ts": event.get("ts"),
    }


def replay(log: Path, out: Path) -> None:
    from msgspec.json import decode, encode

    model = new_model()
    with log.open("rb") as events, out.open("wb") as predictions:
        predictions.writelines(encode(answer(model, decode(line))) + b"\n" for line in events)


if __name__ == "__main__":
    replay(*map(Path, sys.argv[1:]))
