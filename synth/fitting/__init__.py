"""`synth fit`: estimating recipe settings from a few frames of a real camera."""
