# /// script
# requires-python = ">=3.11"
# dependencies = ["torch>=2.7,<2.12", "torch-geometric>=2.6"]
# ///
"""PyTorch Geometric's two-layer GCN, on the graph in a `.npz` file. Prints its figures as JSON.

It caches the normalisation, and gets the faster of its two graph layouts, and a GPU if it sees one.
It stops early as the GCN paper does, so that it is not charged for epochs that it does not need.
Neither its imports nor the choice of layout is timed.
"""

import json
import sys
import time

import numpy as np
import torch
from torch.nn.functional import cross_entropy
from torch_geometric.nn import GCN
from torch_geometric.utils import to_torch_csr_tensor, to_undirected

HIDDEN, EPOCHS, PATIENCE = 64, 200, 10
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def train(graph: dict[str, np.ndarray], layout: str, epochs: int) -> dict[str, float]:
    torch.manual_seed(0)
    start = time.perf_counter()
    vectors, pairs, labels, given = (
        torch.from_numpy(graph[name]).to(DEVICE) for name in ("vectors", "pairs", "labels", "given")
    )
    labelled = given.nonzero().flatten()
    fitted, watched = labelled[len(labelled) // 10 :], labelled[: len(labelled) // 10]
    edges = to_undirected(pairs.T)
    if layout == "csr":
        edges = to_torch_csr_tensor(edges, size=(len(vectors), len(vectors)))
    model = GCN(vectors.shape[1], HIDDEN, 2, int(labels.max()) + 1, cached=True).to(DEVICE)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    ends, losses = [], []
    while len(ends) < epochs and (not ends or np.argmin(losses[::-1]) < PATIENCE):
        optimiser.zero_grad()
        logits = model(vectors, edges)
        cross_entropy(logits[fitted], labels[fitted]).backward()
        optimiser.step()
        losses.append(cross_entropy(logits[watched], labels[watched]).item())
        ends.append(time.perf_counter() - start)
    return {
        "seconds": ends[-1],
        "step seconds": float(np.median(np.diff(ends))),
        "epochs": len(ends),
        "F1": (logits.argmax(dim=1) == labels)[~given].float().mean().item(),
    }


def main(file: str) -> None:
    graph = dict(np.load(file))
    fastest = min(("csr", "edge_index"), key=lambda layout: train(graph, layout, 4)["step seconds"])
    print(json.dumps(train(graph, fastest, EPOCHS)))


if __name__ == "__main__":
    main(*sys.argv[1:])
