#!/usr/bin/env bash
# Trains the 30B preset on three nodes of eight GPUs. From a folder that they all share, run
#   sbatch examples/train.sbatch paper-30b-a3b --out runs/30b
# Any flags of `vwjax train` may follow. Submit it again to resume. sbatch's own flags, given before
# the script, override those below.
#SBATCH --job-name=vwjax
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=1
#SBATCH --gres=gpu:8
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=2-00:00:00
set -euo pipefail

# This script runs on the first node, which also gets rank 0.
address=$(scontrol show node "$SLURMD_NODENAME" | sed -n 's/.*NodeAddr=\([^ ]*\).*/\1/p')
port=$((20000 + SLURM_JOB_ID % 10000))

srun --kill-on-bad-exit --cpu-bind=none bash -c 'exec vwjax train "$@" --rank "$SLURM_PROCID"' vwjax \
  "$@" --coordinator "$address:$port" --processes "$SLURM_NTASKS"
