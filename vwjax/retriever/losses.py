"""InfoNCE and the Error-Cost-Ordered hinge chain, on logits [Q queries, D documents].

A logit is a cosine over the temperature. Query i was made from document i.
"""

import torch


def info_nce(logits: torch.Tensor, grades: torch.Tensor) -> torch.Tensor:
    """A query's other G0 documents are as right as its own, so they are not negatives."""
    own = torch.eye(*logits.shape, dtype=torch.bool, device=logits.device)
    candidates = logits.masked_fill((grades == 0) & ~own, -torch.inf)
    return (candidates.logsumexp(-1) - logits[own]).mean()


def eco_chain(logits: torch.Tensor, grades: torch.Tensor, margin: float) -> torch.Tensor:
    """G0 over G1, G1 over G2 and G2 over G3: each link holds the weakest document of its better
    grade above the strongest of its worse one. A link that lacks either costs nothing."""
    links = []
    for better in range(3):
        weakest = logits.masked_fill(grades != better, torch.inf).amin(-1)
        strongest = logits.masked_fill(grades != better + 1, -torch.inf).amax(-1)
        links.append((margin - weakest + strongest).relu())
    return torch.stack(links).sum(0).mean()
