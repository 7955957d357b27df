name: Set up herdsynth
description: Puts `synth` on the path, from an environment that is kept until the requirements change.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v7
      with:
        python-version-file: .python-version
    - uses: actions/cache@v6
      with:
        path: .venv
        key: venv-${{ runner.os }}-${{ steps.python.outputs.python-version }}-${{ hashFiles('pyproject.toml', 'constraints.txt') }}
    - shell: bash
      run: |
        python scripts/set_up.py .venv
        echo "$PWD/.venv/bin" >> "$GITHUB_PATH"
