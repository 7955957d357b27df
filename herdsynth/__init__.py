"""The `synth` command-line interface, built on the `synth` and `trainers` packages."""
