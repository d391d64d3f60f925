"""What is gained by leaving the least confident answers to a person."""

import numpy as np

REFERRED_SHARES = (0.0, 0.05, 0.1, 0.2, 0.3, 0.5)


def mean_of_the_rest(values: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """Entry k is the mean after the k examples of the least `confidence` were referred."""
    _, level, ties = np.unique(confidence, return_inverse=True, return_counts=True)
    # Tied examples share their mean, so that their order does not matter.
    in_order = np.repeat(np.bincount(level, values) / ties, ties)
    return (in_order[::-1].cumsum() / np.arange(1, len(confidence) + 1))[::-1]


def referral_curve(name: str, of_the_rest: np.ndarray) -> list[dict[str, float]]:
    return [
        {"referred": share, name: float(of_the_rest[int(share * len(of_the_rest))])}
        for share in REFERRED_SHARES
    ]
