#!/bin/sh
#SBATCH --job-name=herdsynth-shard
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=2G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --output=herdsynth-%A-%a.log
#SBATCH --open-mode=append
# One shard, queued by submit.sh. A task that is pre-empted and queued again resumes.
set -eu
shards=$1
shift
exec synth nightly --shard "$SLURM_ARRAY_TASK_ID/$shards" --workers "$SLURM_CPUS_PER_TASK" "$@"
