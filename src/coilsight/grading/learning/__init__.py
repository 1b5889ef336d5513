"""Learning to grade from coils that inspectors passed and failed."""
