"""The built-in losses and advantages give TRL's numbers on the same tensors."""

import jax
import numpy as np
import pytest

from vwjax.models.small_tokenizer import small_tokenizer
from vwjax.rl import LossInputs
from vwjax.rl.advantages import advantages_of
from vwjax.rl.config.stages import GrpoSettings
from vwjax.rl.losses import open_loss

pytestmark = pytest.mark.integration

REWARDS = np.array([[1, 0, 0.5, 0], [0.25, 0.25, 0.25, 0.25], [1, 1, 0, 0.75]])
LENGTHS = np.array([6, 2, 4, 5])


def trainer_of(kind, tmp_path, **options):
    import datasets
    import transformers
    import trl

    tokenizer = small_tokenizer(["a b c"], [], [])
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "head_dim": 4}
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1}
    config = transformers.Qwen3Config(vocab_size=len(tokenizer), **sizes, **heads)
    transformers.Qwen3ForCausalLM(config).save_pretrained(tmp_path / "model")
    common = {"use_cpu": True, "bf16": False, "report_to": [], "max_completion_length": 2}
    common |= {"num_generations": 4, "per_device_train_batch_size": REWARDS.size}
    return getattr(trl, f"{kind}Trainer")(
        model=str(tmp_path / "model"),
        reward_funcs=lambda **_: REWARDS.ravel().tolist(),
        args=getattr(trl, f"{kind}Config")(str(tmp_path / "out"), **common, **options),
        train_dataset=datasets.Dataset.from_dict({"prompt": ["a", "b", "c"]}),
        processing_class=tokenizer,
    )


@pytest.mark.parametrize(
    ("kind", "theirs", "ours"),
    [
        ("GRPO", {"scale_rewards": "group"}, {}),
        ("GRPO", {"scale_rewards": "none"}, {"normalise_advantages": False}),
        ("RLOO", {"beta": 0}, {"advantage": "rloo"}),
    ],
)
def test_advantages(tmp_path, kind, theirs, ours):
    trainer = trainer_of(kind, tmp_path, **theirs)
    trainer.model.train()
    scored = trainer._generate_and_score_completions([{"prompt": p} for p in "abc" for _ in "1234"])
    found = advantages_of(REWARDS, GrpoSettings(**ours))
    # TRL adds 1e-4 to the deviation, where verl and vwjax add 1e-6.
    np.testing.assert_allclose(found.ravel(), scored["advantages"], rtol=5e-4, atol=1e-6)


@pytest.mark.parametrize(
    ("theirs", "ours", "by_episode"),
    [
        ({"loss_type": "dapo", "epsilon_high": 0.28}, {"clip_high": 0.28}, False),
        ({"loss_type": "grpo"}, {}, True),
        (
            {"loss_type": "grpo", "importance_sampling_level": "sequence", "epsilon": 0.05},
            {"loss": "gspo", "loss_options": {"clip": 0.05, "clip_high": 0.05}},
            True,
        ),
        (
            {"loss_type": "cispo", "epsilon_high": 1.2},
            {"loss": "cispo", "loss_options": {"max_ratio": 1.2}},
            False,
        ),
    ],
    ids=["grpo by token", "grpo by sequence", "gspo", "cispo"],
)
def test_losses_and_their_gradients(tmp_path, theirs, ours, by_episode):
    import torch

    random = np.random.default_rng(0)
    now, old, reference = (-2 + 0.3 * random.normal(size=(3, 4, 6))).astype(np.float32)
    mask, advantages = np.arange(6) < LENGTHS[:, None], np.array([1, -1, 0.5, -0.5], np.float32)

    trainer = trainer_of("GRPO", tmp_path, beta=0.1, use_bias_correction_kl=False, **theirs)
    logprobs, ids = torch.tensor(now, requires_grad=True), torch.zeros(mask.shape, dtype=torch.long)
    trainer._get_per_token_logps_and_entropies = lambda *_, **__: (logprobs, 0 * logprobs, None)
    given = {"advantages": advantages, "old_per_token_logps": old, "ref_per_token_logps": reference}
    given |= {"completion_mask": mask.astype(np.int64), "num_items_in_batch": LENGTHS.sum()}
    inputs = {name: torch.tensor(value) for name, value in given.items()}
    inputs |= {"prompt_ids": ids, "prompt_mask": ids, "completion_ids": ids}
    (expected := trainer._compute_loss(trainer.model.eval(), inputs)).backward()

    loss = open_loss(GrpoSettings(kl_weight=0.1, **ours))

    def total(now):
        return sum(
            loss(
                LossInputs(
                    logprobs=now[n, :length],
                    old_logprobs=old[n, :length],
                    sampled_logprobs=old[n, :length],
                    reference_logprobs=reference[n, :length],
                    advantages=np.full(length, advantages[n]),
                    weights=np.full(length, 1 / (4 * length if by_episode else LENGTHS.sum())),
                )
            )[0]
            for n, length in enumerate(LENGTHS)
        )

    value, gradient = jax.value_and_grad(total)(now)
    assert value == pytest.approx(expected.item(), abs=1e-6)
    np.testing.assert_allclose(gradient, logprobs.grad, atol=1e-6)
