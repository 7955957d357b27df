# A dataset every night, rendered in shards and gated on quality and drift. See docs/scaling.md.
name: Nightly dataset

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:
    inputs:
      recipe:
        description: A shipped name, or a path in the repository. Empty for the nightly one.
      frames:
        description: Frames in the whole dataset. Empty for the nightly number.
      shards:
        description: Machines, from 1 to 256. Empty for the nightly number.
      date:
        description: YYYY-MM-DD, which is also the seed. Empty for today in UTC.
      accept_drift:
        description: Pass despite drift, or without a baseline, as on the first night.
        type: boolean

permissions:
  contents: read

# One at a time, so that each night finds the baseline of the one before.
concurrency: nightly

# FRAMES and the retention-days below keep the artifacts within the 500 MB of a free private repository.
# Scripts see inputs only as variables, so that none can become a command.
env:
  RECIPE: ${{ inputs.recipe || 'landes_dense' }}
  FRAMES: ${{ inputs.frames || '400' }}
  SHARDS: ${{ inputs.shards || '4' }}

defaults:
  run:
    shell: bash

jobs:
  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions: {}
    outputs:
      date: ${{ steps.plan.outputs.date }}
      shards: ${{ steps.plan.outputs.shards }}
      series: ${{ steps.plan.outputs.series }}
    steps:
      - name: Fix the date, since later jobs may start after midnight
        id: plan
        env:
          DATE: ${{ inputs.date }}
        run: |
          night=${DATE:-$(date -u +%F)}
          if [[ ! $night =~ ^[0-9]{4}-[0-9]{2}-[0-9]{2}$ ]]; then
            echo "::error::Write the date as year, month and day, as in 2027-01-31."
            exit 2
          fi
          if [[ ! $SHARDS =~ ^[1-9][0-9]{0,2}$ ]] || ((SHARDS > 256)); then
            echo "::error::Give from 1 to 256 shards."
            exit 2
          fi
          {
            echo "date=$night"
            echo "shards=[$(seq "$SHARDS" | paste -s -d , -)]"
            # A trial of another recipe or size must not become the nightly one's baseline.
            echo "series=$(echo "$FRAMES $RECIPE" | git hash-object --stdin)"
          } >> "$GITHUB_OUTPUT"

  render:
    needs: plan
    runs-on: ubuntu-24.04
    timeout-minutes: 350
    strategy:
      fail-fast: false
      matrix:
        shard: ${{ fromJSON(needs.plan.outputs.shards) }}
    env:
      DATE: ${{ needs.plan.outputs.date }}
      SHARD: ${{ matrix.shard }}
      HERDSYNTH_CACHE: .herdsynth_cache
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: ./.github/actions/set-up
      - name: Install Blender's system libraries
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq --no-install-recommends \
            libx11-6 libxrender1 libxfixes3 libxi6 libxkbcommon0 libsm6 libgl1
      - name: Cache bodies, textures and coverage estimates
        uses: actions/cache@v6
        with:
          path: .herdsynth_cache
          key: bodies-${{ needs.plan.outputs.series }}-${{ hashFiles('assets/**', 'recipes/**', 'synth/**/*.py') }}
          restore-keys: bodies-${{ needs.plan.outputs.series }}-
      - name: Render a shard
        run: synth nightly --out nights --date "$DATE" --frames="$FRAMES" --shard "$SHARD/$SHARDS" -- "$RECIPE"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: nights/shards
          include-hidden-files: true
          overwrite: true
          retention-days: 1

  merge:
    needs: [plan, render]
    # Also after a shard has failed, to say what is missing or to write the report that shows why.
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    env:
      DATE: ${{ needs.plan.outputs.date }}
      ACCEPT_DRIFT: ${{ inputs.accept_drift && '--accept-drift' || '' }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: ./.github/actions/set-up
      - name: Restore the baselines, which are saved again only if this job passes
        uses: actions/cache@v6
        with:
          path: nights/baselines
          key: baselines-${{ needs.plan.outputs.series }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: baselines-${{ needs.plan.outputs.series }}-
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          merge-multiple: true
          path: nights/shards
      # GitHub deletes a cache that is unused for a week, so a missing baseline must fail the gate.
      - name: Merge, and gate on quality and drift
        run: |
          synth nightly --out nights --date "$DATE" --merge --require-baseline \
            ${ACCEPT_DRIFT:+"$ACCEPT_DRIFT"} -- "$RECIPE" | tee -a "$GITHUB_STEP_SUMMARY"
      - name: Publish the dataset, if it passed
        uses: actions/upload-artifact@v7
        with:
          name: dataset-${{ needs.plan.outputs.date }}
          path: nights/${{ needs.plan.outputs.date }}
          include-hidden-files: true
          overwrite: true
          retention-days: 2
      - name: Publish the reports, also if it failed
        uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: reports-${{ needs.plan.outputs.date }}
          path: |
            nights/${{ needs.plan.outputs.date }}/*.html
            nights/${{ needs.plan.outputs.date }}/manifest.json
          overwrite: true
          retention-days: 7
