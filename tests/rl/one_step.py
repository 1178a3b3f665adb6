"""One GRPO update on this process's devices: python -m ... FOLDER OVERRIDES [ADDRESS COUNT RANK]"""

import json
import pickle
import sys
from pathlib import Path

import jax

from tests.rl.rig import Rig, smoke
from vwjax.rl.learning.cluster import is_leader, join
from vwjax.rl.learning.placement import Placement

folder, config = Path(sys.argv[1]), smoke(**json.loads(sys.argv[2]))
if sys.argv[3:]:
    join(sys.argv[3], int(sys.argv[4]), int(sys.argv[5]))
rig = Rig(folder, config, Placement.on_all_devices(config.learner.sequence_shards))
held = sum(each.addressable_shards[0].data.size for each in jax.tree.leaves(rig.weights))
result = rig.step(rig.rows() + rig.groups())
by_episode = rig.gspo_step() if sys.argv[3:] else None
if is_leader():
    share = held / sum(each.size for each in jax.tree.leaves(rig.weights))
    (folder / "step.pickle").write_bytes(pickle.dumps((result, share, by_episode)))
