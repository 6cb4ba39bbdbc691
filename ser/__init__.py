"""Train, compare and apply speech emotion recognisers."""

SAMPLE_RATE = 16_000
