#!/bin/sh
#SBATCH --job-name=herdsynth-merge
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=01:00:00
#SBATCH --output=herdsynth-%j.log
# Joins the shards and gates the night, queued by submit.sh. The job fails if the night does.
exec synth nightly --merge "$@"
