#!/bin/sh
# Queue one night: an array of shards, then the job that merges and gates them. See docs/scaling.md.
set -eu

usage() {
    echo "usage: [DATE=YYYY-MM-DD] $0 SHARDS RECIPE [options of synth nightly]" >&2
    exit 2
}
[ $# -ge 2 ] || usage
case $1 in '' | 0* | *[!0-9]*) usage ;; esac
shards=$1
shift
here=$(dirname "$0")
night=${DATE:-$(date -u +%F)} # once, since the jobs may start after midnight

array=$(sbatch --parsable --array="1-$shards" "$here/shard.sbatch" "$shards" --date "$night" "$@")
array=${array%%;*} # strip the cluster name
# Also after a shard has failed: the merge then says which, and the night fails instead of waiting for ever.
merge=$(sbatch --parsable --dependency="afterany:$array" "$here/merge.sbatch" --date "$night" "$@")
echo "The night of $night is array $array, and job ${merge%%;*} merges it."
