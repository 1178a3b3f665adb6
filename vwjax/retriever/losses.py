"""InfoNCE and the Error-Cost-Ordered hinge chain, on logits [Q queries, D documents].

A logit is a cosine over the temperature. Query i was made from document i.
"""

import torch


def info_nce(logits: torch.Tensor, grades: torch.Tensor) -> torch.Tensor:
    """Returns the InfoNCE loss. A query's other G0 documents are as right as its own, so they are
    not negatives."""
    own = torch.eye(*logits.shape, dtype=torch.bool, device=logits.device)
    candidates = logits.masked_fill((grades == 0) & ~own, -torch.inf)
    return (candidates.logsumexp(-1) - logits[own]).mean()


def eco_chain(logits: torch.Tensor, grades: torch.Tensor, margin: float) -> torch.Tensor:
    """Returns the ECO loss, a chain of hinges for G0 over G1, G1 over G2 and G2 over G3. Each holds
    the best document of one grade above the best of the next, and is 0 if either is missing."""
    of_grade = grades == torch.arange(4, device=grades.device)[:, None, None]  # [4, Q, D]
    best, present = logits.masked_fill(~of_grade, -torch.inf).amax(-1), of_grade.any(-1)
    best = best.where(present, 0)
    links = (margin - best[:-1] + best[1:]).relu() * (present[:-1] & present[1:])
    return links.sum(0).mean()
