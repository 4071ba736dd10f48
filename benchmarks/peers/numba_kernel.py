"""The published sign model as a numba loop, with fast math and the rank fixed when it compiles."""

import numba
import numpy as np

from trustream_core.signs.config import SignConfig

CONFIG = SignConfig()
RANK, RATE, RADIUS = CONFIG.rank, np.float32(CONFIG.rate), np.float32(CONFIG.radius)


@numba.njit(fastmath=True)
def learn(rows: np.ndarray, src: np.ndarray, dst: np.ndarray, sign: np.ndarray) -> np.ndarray:
    """Unlike our kernel, it does not count each user's events."""
    answers, hits, claims = np.empty((len(src), 2), np.float32), 0, 0
    for i in range(len(src)):
        u, v = rows[src[i], 0], rows[dst[i], 1]
        score = u_norm = v_norm = np.float32(0)
        for k in range(RANK):
            score += u[k] * v[k]
        p_trust, threshold = np.float32(1) / (np.float32(1) + np.exp(-score)), hits / max(claims, 1)
        trusted, predicted = sign[i] > 0, p_trust > threshold
        step = RATE * (p_trust - np.float32(trusted))
        for k in range(RANK):
            u[k], v[k] = u[k] - step * v[k], v[k] - step * u[k]
            u_norm, v_norm = u_norm + u[k] * u[k], v_norm + v[k] * v[k]
        if u_norm > RADIUS * RADIUS:
            u *= RADIUS / np.sqrt(u_norm)
        if v_norm > RADIUS * RADIUS:
            v *= RADIUS / np.sqrt(v_norm)
        answers[i, 0], answers[i, 1] = p_trust, threshold
        hits, claims = hits + (trusted and predicted), claims + trusted + predicted
    return answers
