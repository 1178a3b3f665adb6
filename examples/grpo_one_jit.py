"""GRPO on `Edit-v1` as one JAX program: from random weights, with no SFT and no language.

Rollouts and updates are inside one `scan`, and `vmap` trains several seeds at once. Run this file,
or name `grpo_one_jit.py:train` in a sweep, as `experiments/credit.toml` does.
"""

import time

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import vwjax
from vwjax.envs import Action, EditGenerator, Selector
from vwjax.sim import Op

OFFSETS, ANGLES = EditGenerator.OFFSETS, EditGenerator.ANGLES
ILLEGAL = -1e9
TEST_EPISODES = 2048


class EditPolicy(nn.Module):
    """Reads step t of the request at time t, and chooses each part of an action in turn."""

    @nn.compact
    def __call__(self, seen, mask):
        step = jax.tree.map(lambda x: x[seen.steps], seen.request)
        asked = jnp.where(seen.steps < len(seen.request.op), step.op, Op.NONE)
        words = [
            jax.nn.one_hot(asked, len(Op)),
            jax.nn.one_hot(step.selector, len(Selector)),
            (step.offset == OFFSETS).all(-1),
            step.degrees == ANGLES,
        ]

        def head(size, word):
            return nn.Dense(size, use_bias=False)(word)

        # Attention over the objects: the selector is the query, and these are the keys.
        x, y, _ = seen.position.T / 4
        anchor = jnp.argmax(seen.active & (seen.name == step.anchor))
        gap = jnp.sqrt((x - x[anchor]) ** 2 + (y - y[anchor]) ** 2)
        named = seen.active & (seen.name == step.name)
        keys = [(each - each.mean(where=named, keepdims=True)) * named for each in (x, y, gap)]
        keys = jnp.nan_to_num(jnp.stack([named, *keys]))
        pointer = (head(len(keys), words[1])[:, None] * keys).sum(0)
        return {
            "op": jnp.where(mask.op, head(len(Op), words[0]), ILLEGAL),
            "slot": jnp.where(seen.active, pointer, ILLEGAL),
            "offset": head(len(OFFSETS), words[2]),
            "angle": head(len(ANGLES), words[3]),
            "offer": head(1, (seen.offer_name == step.added)[:, None])[:, 0],
        }

    def action(self, seen, chosen):
        """Returns the action, and which of the choices it depends on."""
        op, slot = chosen["op"], chosen["slot"]
        adds, rotates = op == Op.ADD, op == Op.ROTATE
        vector = jnp.asarray(OFFSETS)[chosen["offset"]] + adds * seen.position[slot]
        degrees = jnp.asarray(ANGLES)[chosen["angle"]] * rotates
        action = Action.of(op, slot=slot, offer=chosen["offer"], vector=vector, degrees=degrees)
        used = {"offset": adds | (op == Op.TRANSLATE), "angle": rotates, "offer": adds}
        return action, used | {"op": True, "slot": op != Op.NONE}


def rollout(env, policy, weights, state, draws):
    """Plays one episode. `draws` [steps, choices] are uniform, or None for the likeliest action."""

    def turn(state, draw):
        seen, mask = state.observation, state.action_mask
        chosen = {}
        for number, (name, logits) in enumerate(policy.apply(weights, seen, mask).items()):
            totals = jnp.cumsum(jax.nn.softmax(logits))
            chosen[name] = jnp.argmax(
                logits if draw is None else totals > draw[number] * totals[-1]
            )
        action, used = policy.action(seen, chosen)
        after = env.step(state, action)
        used = {name: each & ~state.terminated for name, each in used.items()}
        return after, (seen, mask, chosen, used, jnp.where(state.terminated, jnp.nan, after.reward))

    return jax.lax.scan(turn, state, draws, length=env.max_steps)


def advantages_of(scores, credit_decay):
    """Returns each step's advantage, and each episode's reward. `scores` [groups, rollouts, steps]
    are the reward that each world would get if its episode ended there, or NaN once it has ended.
    With no `credit_decay`, every step gets the episode's advantage."""
    earned = jnp.nan_to_num(jnp.diff(scores, prepend=0))
    steps = jnp.arange(scores.shape[-1])
    ahead = steps[:, None] - steps
    if credit_decay is None:
        returns = earned.sum(-1, keepdims=True) * jnp.ones_like(earned)
    else:
        returns = earned @ jnp.where(ahead >= 0, credit_decay**ahead, 0)
    centred = (returns - returns.mean(1, keepdims=True)).round(6)
    return centred / (returns.std(1, ddof=1, keepdims=True) + 1e-4), earned.sum(-1)


def grpo(key, env, policy, *, updates, rollouts, group_size, learning_rate, entropy, credit_decay):
    """Returns the final states of test episodes before and after training, and the mean rewards."""
    weights_key, train_key = jax.random.split(key)
    tests = jax.vmap(env.init)(jax.random.split(jax.random.key(2**31 - 1), TEST_EPISODES))
    example = jax.tree.map(lambda x: x[0], (tests.observation, tests.action_mask))
    logits, weights = policy.init_with_output(weights_key, *example)
    optimiser = optax.adam(learning_rate)
    groups = rollouts // group_size

    def loss(weights, seen, mask, chosen, used, advantage):
        """Returns one step's loss. With one update for each batch, GRPO's ratio is 1 and never
        clipped."""
        total = 0
        for name, logits in policy.apply(weights, seen, mask).items():
            logprobs = jax.nn.log_softmax(logits)
            logprob = (logprobs * jax.nn.one_hot(chosen[name], len(logits))).sum()
            spread = -(jnp.exp(logprobs) * logprobs).sum()
            total -= used[name] * (advantage * logprob + entropy * spread)
        return total

    def update(carry, key):
        weights, moments = carry
        problems_key, draws_key = jax.random.split(key)
        starts = jax.vmap(env.init)(jax.random.split(problems_key, groups))
        starts = jax.tree.map(lambda x: jnp.repeat(x, group_size, 0), starts)
        draws = jax.random.uniform(draws_key, (groups * group_size, env.max_steps, len(logits)))
        play = jax.vmap(lambda state, draws: rollout(env, policy, weights, state, draws))
        *steps, scores = play(starts, draws)[1]
        advantages, rewards = advantages_of(scores.reshape(groups, group_size, -1), credit_decay)
        batch = jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), steps)
        losses = jax.vmap(loss, (None, 0, 0, 0, 0, 0))
        gradients = jax.grad(lambda w: losses(w, *batch, advantages.ravel()).mean())(weights)
        changes, moments = optimiser.update(gradients, moments)
        return (optax.apply_updates(weights, changes), moments), rewards.mean()

    def test(weights):
        return jax.vmap(lambda state: rollout(env, policy, weights, state, None)[0])(tests)

    start = (weights, optimiser.init(weights))
    (trained, _), rewards = jax.lax.scan(update, start, jax.random.split(train_key, updates))
    both = jax.lax.map(test, jax.tree.map(lambda *each: jnp.stack(each), weights, trained))
    return both, rewards


def train(
    key,
    edits: int = 1,
    max_steps: int | None = None,
    updates: int = 400,
    rollouts: int = 512,
    group_size: int = 16,
    learning_rate: float = 0.1,
    entropy: float = 0.01,
    credit_decay: float | None = None,
    scope_penalty: float = 1.0,
):
    """Trains one seed. Each stray edit costs `scope_penalty` of the reward; 1 is the hard rule."""

    def score(state, checks):
        removed, added = checks.verdict.illegally_removed, checks.verdict.illegally_added
        return checks.progress * (1 - scope_penalty) ** jnp.maximum(removed.sum(), added.sum())

    env = vwjax.make("Edit-v1", edits=edits, max_steps=max_steps, reward_fn=score)
    states, rewards = grpo(
        key,
        env,
        EditPolicy(),
        updates=updates,
        rollouts=rollouts,
        group_size=group_size,
        learning_rate=learning_rate,
        entropy=entropy,
        credit_decay=credit_decay,
    )
    before, after = jax.vmap(jax.vmap(env.check))(states).reward  # always by the hard rule
    return {
        "untrained": before.mean(),
        "pass_at_1": after.mean(),
        "perfect": (after == 1).mean(),
        "reward": rewards,
    }


if __name__ == "__main__":
    start = time.perf_counter()
    results = jax.jit(jax.vmap(train))(jax.vmap(jax.random.key)(jnp.arange(8)))
    for seed, scores in enumerate(zip(results["untrained"], results["pass_at_1"], strict=True)):
        print(f"Seed {seed}: {scores[0]:.1%} untrained, {scores[1]:.1%} after GRPO")
    print(f"{time.perf_counter() - start:.0f} s, compilation included")
