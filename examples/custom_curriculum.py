"""A curriculum of your own, which stays with the smallest worlds until they are mastered.

vwjax train reasoning --data.curriculum examples/custom_curriculum.py:smallest_first
"""


def smallest_first(buckets, mastered=0.8):
    """Returns a weight for each bucket. The first that is not mastered gets most of the cases."""
    weights = [0.1] * len(buckets)
    for number, bucket in sorted(enumerate(buckets), key=lambda each: each[1].objects or ()):
        if bucket.successes <= mastered * bucket.attempts:
            weights[number] = 1
            break
    return weights
